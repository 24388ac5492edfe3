"""A wait is a view: a cursor over a table's rows in time order. It destroys nothing."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Flags, Floats, Ints
from aucwatch.history.table import BLOCK, Table, arrivals


class Cursor(Struct, frozen=True):
    """A wait has ended if its row is before `rows`, and so past its grace, and its end is no later than `reached`."""

    reached: float = -math.inf
    rows: int = 0

    def has_ended(self, numbers: Ints, ends: Floats) -> Flags:
        return (numbers < self.rows) & (ends <= self.reached)

    def moved(self, table: Table, reached: float, arrived_by: float, rows: int = 0) -> "Cursor":
        """As far as the clock allows, and at least to `rows`. It never goes back."""
        later = table.zones()[:, 2] > arrived_by
        later[: max(self.rows - table.first, 0) // BLOCK] = False
        later[int(later.argmax()) + 1 if len(later) else 0 :] = False
        first = table.end
        for numbers, some in table.blocks(later):
            if (young := arrivals(some) > arrived_by).any():
                first = numbers.item(int(young.argmax()))
        return Cursor(max(self.reached, reached), max(self.rows, rows, first))


class Schedule:
    """For each block of a table, a time before which none of its waits ends. It saves reading, and is not stored.

    A block has two: one for the ends of waits, which late labels hold up, and one for grace periods, which they do not.
    """

    def __init__(self) -> None:
        self._first, self._due = 0, np.empty((0, 2))
        self._next = [math.inf, math.inf]

    def is_due(self, reached: float, read: float) -> bool:
        return self._next[0] <= reached or self._next[1] <= read

    def expect(self, numbers: Ints, ends: Floats, graces: Floats | float = -math.inf) -> None:
        """These rows' waits may end from these times on, once their grace is over."""
        if not len(numbers):
            return
        blocks = numbers // BLOCK
        first, stop = min(self._first or 2**62, int(blocks.min())), int(blocks.max()) + 1
        before, after = max(self._first - first, 0), max(stop - (self._first or first) - len(self._due), 0)
        if before or after:
            self._due = np.pad(self._due, ((before, after + 64), (0, 0)), constant_values=np.inf)
        self._first = first
        np.fmin.at(self._due.reshape(-1), 2 * (blocks - first) + (graces > ends), np.maximum(ends, graces))
        self._next = np.minimum(self._next, self._due[blocks.min() - first : stop - first].min(axis=0)).tolist()

    def expect_all(self, table: Table, cursor: Cursor, wait: float) -> None:
        """After a start, or when the grace is cut short. Blocks of pairs that have no other label never wait."""
        for part in table.parts:
            if part.record.waiting is not None or part.pointers:
                starts = part.first + BLOCK * np.arange(len(zones := part.zones))
                is_open = (np.minimum(starts + BLOCK, part.end) > cursor.rows) | (zones[:, 1] + wait > cursor.reached)
                self.expect(starts[is_open], zones[is_open, 0] + wait)

    def _blocks(self, table: Table, is_due: Flags) -> Flags:
        chosen, due = np.zeros(len(table.zones()), np.bool_), np.flatnonzero(is_due)
        due += self._first - table.first // BLOCK
        chosen[due[(due >= 0) & (due < len(chosen))]] = True
        return chosen

    def ending(
        self, table: Table, old: Cursor, new: Cursor, wait: float, grace: float, by: tuple[float, float]
    ) -> Ints:
        """The rows whose waits end between two cursors, earliest first. `by` is as for `is_due`."""
        is_due = (self._due[:, 0] <= by[0]) | (self._due[:, 1] <= by[1])
        chosen, found, ends = self._blocks(table, is_due), [np.empty(0, np.int64)], [np.empty(0)]
        self._due[is_due] = np.inf
        self._next = self._due.min(axis=0, initial=np.inf).tolist()
        for numbers, rows in table.blocks(chosen):
            ended = new.has_ended(numbers, end := rows["time"] + wait)
            at = np.flatnonzero(ended & ~old.has_ended(numbers, end))
            found.append(numbers[at])
            ends.append(end[at])
            graces = np.where(numbers < new.rows, -np.inf, arrivals(rows) + grace)
            self.expect(numbers[~ended], end[~ended], graces[~ended])
        return np.concatenate(found)[np.concatenate(ends).argsort(kind="stable")]


def slices(numbers: Ints, size: int = 50_000) -> Iterator[Ints]:
    return (numbers[start : start + size] for start in range(0, len(numbers), size))
