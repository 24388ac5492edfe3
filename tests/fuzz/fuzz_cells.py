"""Times and numbers as people write them: a value or a ValueError, and the same for a column as for one cell."""

import math
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import atheris

with atheris.instrument_imports(include=["aucwatch.decode.numbers", "aucwatch.decode.validate.times"]):
    from aucwatch.decode.numbers import decimal_mark, finite
    from aucwatch.decode.validate.times import format_advice, parse_time, parse_times

from aucwatch.decode.loops import plain_decimals
from tests.fuzz.harness import fuzz

FORMATS = [None, None, None, None, "excel", "%s", "%Y%m%d", "%d/%m/%Y %H:%M %z"]
SEEDS = [
    *("2026-05-04T09:30:00Z", "2026-05-04 11:30:00.25+02:00", "2016-12-31T23:59:60Z", "2024-02-29 09:30 UTC"),
    *("2026-05-04", "2026/05/04", "Mon, 4 May 2026 09:30 pm -0700", "May 4th, 2026", "04MAY2026:09:30:00"),
    *(
        "1777887000",
        "1777887000250",
        "1777887000250000000",
        "04.05.26 9:30 pm",
        "46146.396",
        "20260504",
        "04/05/2026 09:30 +0100",
    ),
    *("-12.5", "1,234", "1.234.567,5", "1 234,5 %", "\u22121e-3", ".5", "inf", "123456789.012345"),
]


def value_of(read, *arguments):
    try:
        value = read(*arguments)
    except ValueError as error:
        assert type(error) is ValueError and str(error).isprintable() and len(str(error)) < 400
        return None
    assert math.isfinite(value)
    return value


def check(data):
    if not (text := data[1:100].decode(errors="ignore")):
        return
    number, time_format = value_of(finite, text, "score"), FORMATS[data[0] % len(FORMATS)]
    assert decimal_mark(text) in ("", ".", ",")
    with suppress(ValueError):
        assert number in (None, float(text))
    (quick,), rest = plain_decimals([text])
    assert rest or quick == number == float(text)

    cell = number if number is not None and data[0] & 8 else text
    zone = "Europe/Berlin" if data[0] & 16 else "UTC"
    time = value_of(parse_time, cell, time_format, zone)
    (in_column,), (failed,) = parse_times([cell], time_format, zone)
    assert format_advice(cell, set()).isprintable()
    assert failed if time is None else in_column == time
    if time is not None and not time_format and text[4:5] == text[7:8] == "-" and text[10:11] in ("", " ", "T"):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            assert abs(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)).timestamp() - time) < 1e-4


if __name__ == "__main__":
    fuzz(check, (bytes([choice]) + seed.encode() for choice in (0, 4, 5, 6, 7, 8, 16, 21) for seed in SEEDS))
