"""Events with all their fields, for `send`, which does not know the daemon's mapping and segments."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from aucwatch.decode.draft import Cells, Draft, Invalid
from aucwatch.decode.fields import plain
from aucwatch.events import Reason

_EVENT = ""
# Unlike msgspec, this keeps NaN and bytes that were not UTF-8, so that the daemon rejects them as it would a file's.
# An `Invalid` cell goes as its message, which is no number either.
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=lambda cell: cell.message).encode


def to_lines(draft: Draft) -> list[bytes]:
    """For a draft read with `whole=True`: one line of JSON, without its newline, for each of `draft.lines`."""
    return draft.columns.get(_EVENT, [])


def add_encoded(draft: Draft, lines: Sequence[int], events: list[bytes]) -> None:
    draft.extend(lines, {_EVENT: events})


def add_whole(draft: Draft, line: int, event: Mapping[str, Any]) -> None:
    try:
        add_encoded(draft, range(line, line + 1), [_encode(event).encode()])
    except RecursionError:
        draft.reject(line, Reason.BAD_SYNTAX, "the JSON is nested too deeply")


def add_table(draft: Draft, lines: Sequence[int], theirs: Mapping[str, Cells], ours: Mapping[str, Cells]) -> None:
    """JSON keys must match exactly, so a column such as `Model Version` is also sent as `model_version`."""
    columns = {**{plain(name): cells for name, cells in theirs.items()}, **theirs, **ours}
    for line, row in zip(lines, zip(*columns.values(), strict=True), strict=True):
        event = {name: cell for name, cell in zip(columns, row, strict=True) if cell is not None and cell != ""}
        if isinstance(score := event.get("score"), Invalid):
            draft.reject(line, Reason.BAD_SCORE, score.message)
        else:
            add_whole(draft, line, event)
