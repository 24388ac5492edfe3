"""Events for `send`, which does not know the mapping and segments, and so leaves their meaning to the daemon."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from aucwatch.config.spelling import plain
from aucwatch.decode.raw import Cells, RawBatch
from aucwatch.events import Reason

# Unlike msgspec, this keeps NaN and bytes that were not UTF-8, so that the daemon rejects them as it would a file's.
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def to_lines(raw: RawBatch) -> Iterable[tuple[bytes, bytes, int]]:
    """For a raw batch read with `whole=True`: each event's text, the header that a body with it needs, and its line."""
    return zip(raw.columns.get("text", ()), raw.columns.get("header", ()), raw.lines, strict=True)


def add_encoded(raw: RawBatch, lines: Sequence[int], events: list[bytes], header: bytes = b"") -> None:
    raw.extend(lines, {"text": events, "header": [header] * len(events)})


def add_whole(raw: RawBatch, line: int, event: Mapping[str, Any]) -> None:
    try:
        add_encoded(raw, range(line, line + 1), [_encode(event).encode()])
    except RecursionError:
        raw.reject(line, Reason.BAD_SYNTAX, "the JSON is nested too deeply")


def add_csv(
    raw: RawBatch, lines: Sequence[int], names: Sequence[str], delimiter: str, columns: Iterable[Cells]
) -> None:
    """CSV stays CSV: what `NA` or `17.0` means depends on which field its column is."""
    texts: list[str] = []
    writer = csv.writer(SimpleNamespace(write=texts.append), delimiter=delimiter, lineterminator="\n")
    writer.writerows([names, *zip(*columns, strict=True)])
    header, *rows = (text[:-1].encode(errors="surrogateescape") for text in texts)
    add_encoded(raw, lines, rows, b"sep=%b\n%b\n" % (delimiter.encode(), header))


def add_table(raw: RawBatch, lines: Sequence[int], typed: Mapping[str, Cells]) -> None:
    """JSON keys must match exactly, so a column such as `Model Version` is also sent as `model_version`."""
    columns = {**{plain(name): cells for name, cells in typed.items()}, **typed}
    # A null label can take a label back, and only the daemon knows which column that is.
    nulls = "replace" in columns or "replace" in raw.mapping.fill
    for line, row in zip(lines, zip(*columns.values(), strict=True), strict=True):
        add_whole(raw, line, {name: cell for name, cell in zip(columns, row, strict=True) if nulls or cell is not None})
