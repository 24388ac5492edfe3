"""Sort any number of events in bounded memory: by time, then scores before labels, then by `line`."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from aucsketch.arrays import Ints
from aucwatch.events import Batch, FeatureColumn, Texts
from aucwatch.replay.spool import Extent, Spool

_AFTER_SCORES = 1 << 62


class _Piece(NamedTuple):
    """Some consecutive rows of a sorted run, on disk."""

    first: tuple[float, int]
    extent: Extent


class Sorter:
    run_rows = 200_000
    piece_rows = 2_000
    fan_in = 50

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._held: list[Batch] = []
        self._held_rows = 0
        self._runs: deque[list[_Piece]] = deque()

    def add(self, batch: Batch) -> None:
        self._held.append(batch)
        self._held_rows += len(batch)
        if self._held_rows >= self.run_rows:
            self._spill()

    def sorted(self) -> Iterator[Batch]:
        self._spill()
        while len(self._runs) > self.fan_in:
            some = [self._runs.popleft() for _ in range(min(self.fan_in, len(self._runs) - self.fan_in + 1))]
            self._runs.append(self._write(self._merge(some)))
        return self._merge(self._runs)

    def _spill(self) -> None:
        if self._held:
            batch, self._held, self._held_rows = Batch.concat(self._held), [], 0
            self._runs.append(self._write([_in_order(batch)]))

    def _write(self, batches: Iterable[Batch]) -> list[_Piece]:
        parts = (_compact(b[at : at + self.piece_rows]) for b in batches for at in range(0, len(b), self.piece_rows))
        return [_Piece((part.time.item(0), _ties(part).item(0)), self._spool.put(part)) for part in parts]

    def _merge(self, runs: Iterable[list[_Piece]]) -> Iterator[Batch]:
        """Load pieces in the order of their first rows. Whatever lies before the next piece's first row is final."""
        pieces, rest = deque(sorted(chain.from_iterable(runs))), list[Batch]()
        while pieces:
            # Loading as much as was left over keeps the cost of sorting that again in proportion.
            count = max(self.fan_in // 2, sum(map(len, rest)) // self.piece_rows)
            loaded = [self._spool.get(pieces.popleft().extent, Batch) for _ in range(min(count, len(pieces)))]
            batch = _in_order(Batch.concat(rest + loaded))
            final = len(batch)
            if pieces:
                time, tie = pieces[0].first
                final = int(np.count_nonzero((batch.time < time) | ((batch.time == time) & (_ties(batch) < tie))))
            rest = [_compact(batch[final:])]
            if final:
                yield batch[:final]


def _ties(batch: Batch) -> Ints:
    return np.where(np.isnan(batch.score), batch.line + _AFTER_SCORES, batch.line)


def _in_order(batch: Batch) -> Batch:
    ties, gaps = _ties(batch), np.diff(batch.time)
    if ((gaps > 0) | ((gaps == 0) & (np.diff(ties) >= 0))).all():
        return batch
    return batch[np.lexsort((ties, batch.time))]


def _compact(part: Batch) -> Batch:
    """A slice of a batch still lists every text of the whole, which for a segment can be one for each row."""

    def used(column: Texts) -> Texts:
        if len(column.values) <= 16:
            return column
        kept, codes = np.unique(column.codes, return_inverse=True)
        return Texts([column.values[code] for code in kept.tolist()], codes.astype(np.int32))

    part.model, part.version, part.label = used(part.model), used(part.version), used(part.label)
    part.segments = {name: used(column) for name, column in part.segments.items()}
    part.features = {
        name: FeatureColumn(each.numbers, each.texts and used(each.texts)) for name, each in part.features.items()
    }
    return part
