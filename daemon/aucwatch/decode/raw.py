"""Events that are parsed but not yet checked, and the ways in which a whole input can fail."""

import json
import re
import shlex
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from aucwatch.config.model import FieldMapping
from aucwatch.errors import Failure
from aucwatch.events import Reason, Rejection

EXPLAINED = 10_000
"""Rejections of one raw batch that get their own line and message. Later ones share one `Rejection` for each reason."""

Cells = list[Any]
Column = Sequence[Any]
"""Cells to read: a list, or what a scanner in `loops` gave."""


class Unreadable(Failure):
    """An input cannot be read at all, or no further."""


class MissingExtra(Unreadable):
    """The input may be sound, but the library that reads it is not installed."""


class Invalid(Struct, frozen=True):
    """Stands in for a cell that its reader found wrong. It rejects the event only if the event's model reads it."""

    message: str


class RawBatch(Struct):
    """Raw columns of some events. Its length counts the rejected events too."""

    mapping: FieldMapping
    lines: Sequence[int] = range(0)
    """Where each row stood: its line, or its number in a JSON array or a Parquet file, or its Kafka offset."""
    columns: dict[str, Column] = {}
    """By our field names. None and "" are absent, and a column that no row has may be missing.

    A label that is stated as null or empty is "", which with `replace` takes the label back.
    """
    rejections: list[Rejection] = []
    notices: list[str] = []
    default_times: list[float | None] | None = None
    """Unix seconds for the rows whose `time` is absent."""
    overflow: dict[Reason, Rejection] = {}
    names: Sequence[str] = ()
    """For messages, in an input's first raw batch: its columns, or its first event's keys."""
    zone: str | None = None
    """That of a typed column of times, as Arrow names it."""
    event_at: Callable[[int], Mapping[str, Any]] | None = None
    """For messages: all the fields of the event at a line, as far as they can be found again."""

    def __len__(self) -> int:
        return len(self.lines) + len(self.rejections)

    @property
    def last_line(self) -> int:
        return max([*self.lines[-1:], *(rejection.line for rejection in self.rejections)], default=0)

    def after(self, line: int) -> "RawBatch":
        """Without the events up to a line of a file."""
        start = bisect_right(self.lines, line)
        return replace(
            self,
            lines=self.lines[start:],
            columns={name: cells[start:] for name, cells in self.columns.items()},
            rejections=[rejection for rejection in self.rejections if rejection.line > line],
        )

    def extend(self, lines: Sequence[int], columns: Mapping[str, Column]) -> None:
        before = len(self.lines)
        for name, cells in columns.items():
            if name in self.columns:
                self._list(name).extend(cells)
            elif before or isinstance(cells, list):
                self.columns[name] = [*[None] * before, *cells]
            else:
                self.columns[name] = cells
        if len(self.columns) > len(columns):
            for name in self.columns.keys() - columns.keys():
                self._list(name).extend([None] * len(lines))

        known = self.lines
        if isinstance(known, list):
            known += lines
        elif not before:
            self.lines = lines if isinstance(lines, range) else list(lines)
        elif isinstance(known, range) and isinstance(lines, range) and known.stop == lines.start:
            self.lines = range(known.start, lines.stop)
        else:
            self.lines = [*known, *lines]

    def _list(self, name: str) -> Cells:
        if not isinstance(cells := self.columns[name], list):
            cells = self.columns[name] = list(cells)
        return cells

    def add(self, line: int, event: Mapping[str, Any]) -> None:
        self.extend(range(line, line + 1), {name: [cell] for name, cell in event.items() if cell is not None})

    def add_rows(self, line: int, columns: Mapping[str, Cells]) -> None:
        """Several events from one line."""
        if columns:
            self.extend([line] * max(map(len, columns.values())), columns)

    @property
    def explains(self) -> bool:
        """Whether the next rejection will keep its message."""
        return len(self.rejections) < EXPLAINED

    def reject(self, line: int, reason: Reason, message: str) -> None:
        if len(self.rejections) < EXPLAINED:
            self.rejections.append(Rejection(line, reason, message))
        else:
            self.reject_unexplained(line, reason)

    def reject_unexplained(self, line: int, reason: Reason, count: int = 1) -> None:
        if reason not in self.overflow:
            self.overflow[reason] = unexplained(line, reason)
        self.rejections += [self.overflow[reason]] * count

    def reject_long(self, line: int, limit: int) -> None:
        self.reject(line, Reason.LINE_TOO_LONG, f"the event is longer than limits.line_bytes ({limit:,} bytes)")


def unexplained(line: int, reason: Reason) -> Rejection:
    return Rejection(line, reason, f"at or after this line; only the first {EXPLAINED:,} rejections are explained")


def repeated(cell: Any, rows: int, text_bytes: int) -> Cells:
    """One value for many rows. Text that will be rejected for its length is cut first, since columns get joined."""
    return [cell[: max(text_bytes, 64) + 1] if isinstance(cell, str) else cell] * rows


def shown(cell: object) -> str:
    """A user's value for a message: short, on one line, and free of control characters."""
    if isinstance(cell, list | dict):
        return "a list" if isinstance(cell, list) else "an object"
    if isinstance(cell, bool):
        return str(cell).lower()
    text = repr(cell[:61] if isinstance(cell, str) else cell)
    return text if len(text) <= 60 else f"{text[:57]}..."


def as_options(field: str, column: str) -> str:
    """How to name a field's column, ready to paste into a shell or a config."""
    quoted = column if re.fullmatch(r"\w[\w. -]*", column) else json.dumps(column, ensure_ascii=False)
    return f"--{field.replace('_', '-')} {shlex.quote(column)} or `fields: {{{field}: {quoted}}}`"


def listed(names: Iterable[object]) -> str:
    every = list(names)
    words = [name if isinstance(name, str) and name[:61].isidentifier() else shown(name) for name in every[:40]]
    more = f" and {len(every) - 40:,} more" if len(every) > 40 else ""
    return ", ".join(word[:60] for word in words) + more
