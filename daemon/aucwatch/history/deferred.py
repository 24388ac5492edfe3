"""Entries that were decided ahead of their turn, and wait for their addresses.

The ledger must give those out in the order of the events. Otherwise the way that events were cut into batches would
decide which ids share a chunk, and so when they are forgotten.
"""

import math
from bisect import bisect_left

import numpy as np

from aucsketch.arrays import Ints
from aucwatch.history.ledger import Ledger, NewEntries, Span


class Deferred:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._parts: list[tuple[Ints, NewEntries, Span]] = []
        self._order = np.empty(0, np.int64)
        self._rows: list[int] = []
        self._runs: list[tuple[int, Span]] = []
        """Where each run of one span stops, among the rows. The last comes first."""
        self._addresses: list[int] = []

    def add(self, rows: Ints, entries: NewEntries, span: Span) -> None:
        """All must be added before any is placed. Those of one row keep the order in which they were added."""
        if len(rows):
            self._parts.append((rows, entries, span))

    def place(self, before_row: float) -> None:
        if self._parts and not self._rows:
            self._sort()
        stop = bisect_left(self._rows, before_row)
        while (start := len(self._addresses)) < stop:
            end, span = self._runs.pop() if self._runs[-1][0] <= stop else self._runs[-1]
            self._addresses += self._ledger.reserve(min(end, stop) - start, span)

    def finish(self) -> None:
        if self._parts:
            self.place(math.inf)
            addresses = np.empty(len(self._order), np.int64)
            addresses[self._order] = np.fromiter(self._addresses, np.int64, len(addresses))
            self._ledger.fill(addresses, NewEntries.concat([entries for _, entries, _ in self._parts]))

    def _sort(self) -> None:
        spans = list(dict.fromkeys(span for _, _, span in self._parts))
        rows = np.concatenate([rows for rows, _, _ in self._parts])
        self._order = rows.argsort(kind="stable")
        self._rows = rows[self._order].tolist()
        codes = np.concatenate([np.full(len(rows), spans.index(span)) for rows, _, span in self._parts])[self._order]
        lasts = np.flatnonzero(np.diff(codes, append=-1))[::-1]
        self._runs = list(zip((lasts + 1).tolist(), map(spans.__getitem__, codes[lasts].tolist()), strict=True))
