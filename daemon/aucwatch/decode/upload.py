"""Events for `send`, which does not know the mapping and segments, and so leaves their meaning to the daemon."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from types import SimpleNamespace
from typing import Any

import msgspec

from aucwatch.config.spelling import plain
from aucwatch.decode.loops import types_in
from aucwatch.decode.paths import unnested
from aucwatch.decode.raw import Column, RawBatch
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


def add_csv(raw: RawBatch, lines: Sequence[int], names: Sequence[str], delimiter: str, rows: list[bytes]) -> None:
    """CSV stays CSV: what `NA` or `17.0` means depends on which field its column is."""
    add_encoded(raw, lines, rows, b"sep=%b\n%b\n" % (delimiter.encode(), *csv_lines([names], delimiter)))


def csv_lines(rows: Iterable[Sequence[str]], delimiter: str) -> list[bytes]:
    texts: list[str] = []
    csv.writer(SimpleNamespace(write=texts.append), delimiter=delimiter, lineterminator="\n").writerows(rows)
    return [text[:-1].encode(errors="surrogateescape") for text in texts]


def add_table(raw: RawBatch, lines: Sequence[int], typed: Mapping[str, Column]) -> None:
    """JSON keys must match exactly, so a column such as `Model Version` is also sent as `model_version`."""
    typed = {name: unnested(cells) for name, cells in typed.items()}
    columns = {**{plain(name): cells for name, cells in typed.items()}, **typed}
    # A null label can take a label back, and only the daemon knows which column that is.
    nulls = "replace" in columns or "replace" in raw.mapping.fill
    events = list(map(dict, map(zip, repeat(columns), zip(*columns.values(), strict=True))))
    if not nulls and any(type(None) in types_in(cells) for cells in columns.values()):
        events = [{name: cell for name, cell in event.items() if cell is not None} for event in events]
    with suppress(UnicodeError, RecursionError):
        if b"null" not in (text := msgspec.json.Encoder().encode_lines(events)):  # It might have been NaN.
            add_encoded(raw, lines, text.splitlines())
            return
    for line, event in zip(lines, events, strict=True):
        add_whole(raw, line, event)
