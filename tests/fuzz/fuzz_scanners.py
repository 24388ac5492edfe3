"""The compiled scanners, guided by their own branches: what they take must be read as Python reads it."""

import math
import random
from contextlib import suppress
from unittest.mock import patch

from tests.fuzz.sanitizer import sanitize

sanitize()

from aucwatch.decode.csv import rows  # noqa: E402
from aucwatch.decode.loops import _Plain  # noqa: E402
from aucwatch.decode.raw import Unreadable  # noqa: E402
from aucwatch.decode.validate.times import parse_time  # noqa: E402
from tests.daemon.decode.test_scanned import ANY_LINE, KEYS, SOUND, compiled, expected  # noqa: E402
from tests.daemon.decode.test_scanned_csv import read, table  # noqa: E402
from tests.fuzz.harness import fuzz  # noqa: E402

TABLES = [table(random.Random(seed)) for seed in range(16)]
TIMES = ["2026-05-04T09:30:00Z", "2024-02-29 11:30:00.25+02:00", "2026-12-31T23:59:59-23:59", "-12.5", "1760000000.5"]
# Each is one changed digit away from what no longer fits.
NUMBERS = [str(2**63 - 1), str(1 - 2**63), "9007199254740992.500", "0." + "0" * 8 + "9" * 19, "1.7976931348623157e308"]


def listed(parts):
    return repr([part.tolist() if hasattr(part, "tolist") else part for part in parts])


def check_column(column, cells):
    assert repr(list(column)) == repr(cells)
    assert repr(list(compiled.concat([column[1:], column, cells]))) == repr(cells[1:] + cells + cells)
    assert compiled.types_in(column) == _Plain.types_in(cells)
    assert listed(compiled.numbers_in(column)) == listed(_Plain.numbers_in(cells))
    assert listed(compiled.encode(column)) == listed(_Plain.encode(cells))
    assert listed(compiled.plain_decimals(cells)) == listed(_Plain.plain_decimals(cells))
    for cell, time in zip(cells, compiled.iso_times(column).tolist(), strict=True):
        assert math.isnan(time) or time == parse_time(cell, None)
    for cell, number in zip(cells, compiled.unix_numbers(column).tolist(), strict=True):
        assert math.isnan(number) or number == float(cell)
    assert compiled.utf8_lines(column) in (None, "".join(f"{'' if c is None else c}\n" for c in cells).encode())


def json_lines(data):
    end, count, columns = compiled.scan_json(data, 0, [key.encode() for key in KEYS], [0, 1, 2], ANY_LINE, 1000)
    events = expected(data[:end])
    assert count == len(events)
    for place, column in enumerate(columns):
        cells = [event[place] for event in events]
        if column is None:
            assert cells.count(None) == count
        else:
            check_column(column, cells)


def csv_rows(data, header, decimal):
    taken = b""

    def scan(text, start, *arguments):
        nonlocal taken
        found = compiled.scan_csv(text, start, *arguments)
        taken = text[start : found[0]]
        return found

    # A later header may name a column twice.
    with patch.object(rows, "scan_csv", scan), suppress(Unreadable):
        read(header, data, decimal)
    if taken:
        ours = read(header, taken, decimal)
        with patch.object(rows, "scan_csv", _Plain.scan_csv):
            assert ours == read(header, taken, decimal)


def check(data):
    if data and data[0] & 128:
        csv_rows(data[1:], TABLES[data[0] % 16][0], ["", ".", ".", ","][data[0] // 16 % 4])
    else:
        json_lines(data[1:])


def seeds():
    yield from (f"\0{line}\n{line}\n".encode() for line in SOUND)
    yield from (f'\0{{"a":"{time}"}}\n'.encode() for time in TIMES)
    yield from (f'\0{{"a":{number}}}\n'.encode() for number in NUMBERS)
    yield from (bytes([128 + 16 + number]) + data for number, (_, data) in enumerate(TABLES))


if __name__ == "__main__":
    fuzz(check, seeds())
