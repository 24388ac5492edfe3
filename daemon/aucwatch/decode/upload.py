"""Events for `send`, which does not know the mapping and segments, and so leaves their meaning to the daemon."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from aucwatch.decode.draft import Cells, Draft
from aucwatch.decode.fields import plain
from aucwatch.events import Reason

# Unlike msgspec, this keeps NaN and bytes that were not UTF-8, so that the daemon rejects them as it would a file's.
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def to_lines(draft: Draft) -> Iterable[tuple[bytes, bytes, int]]:
    """For a draft read with `whole=True`: each event's text, the header that a body with it needs, and its line."""
    return zip(draft.columns.get("text", ()), draft.columns.get("header", ()), draft.lines, strict=True)


def add_encoded(draft: Draft, lines: Sequence[int], events: list[bytes], header: bytes = b"") -> None:
    draft.extend(lines, {"text": events, "header": [header] * len(events)})


def add_whole(draft: Draft, line: int, event: Mapping[str, Any]) -> None:
    try:
        add_encoded(draft, range(line, line + 1), [_encode(event).encode()])
    except RecursionError:
        draft.reject(line, Reason.BAD_SYNTAX, "the JSON is nested too deeply")


def add_csv(draft: Draft, lines: Sequence[int], names: Sequence[str], delimiter: str, columns: Iterable[Cells]) -> None:
    """CSV stays CSV: what `NA` or `17.0` means depends on which field its column is."""
    texts: list[str] = []
    writer = csv.writer(SimpleNamespace(write=texts.append), delimiter=delimiter, lineterminator="\n")
    writer.writerows([names, *zip(*columns, strict=True)])
    header, *rows = (text[:-1].encode(errors="surrogateescape") for text in texts)
    add_encoded(draft, lines, rows, b"sep=%b\n%b\n" % (delimiter.encode(), header))


def add_table(draft: Draft, lines: Sequence[int], typed: Mapping[str, Cells]) -> None:
    """JSON keys must match exactly, so a column such as `Model Version` is also sent as `model_version`."""
    columns = {**{plain(name): cells for name, cells in typed.items()}, **typed}
    for line, row in zip(lines, zip(*columns.values(), strict=True), strict=True):
        add_whole(draft, line, {name: cell for name, cell in zip(columns, row, strict=True) if cell is not None})
