"""Cut a stream of pairs into tiny disjoint blocks, and take the AUC of each."""

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Flags, Floats, Ints

PER_CLASS = 5
LATEST = 1024
"""A block that waits long for its rare class keeps only this many of the other."""


class Blocker(Struct):
    """A block closes with the pair that gives each class five. The fields hold the block that is still open."""

    positive: bytes = b""
    negative: bytes = b""
    taken: int = 0

    def cut(self, score: Floats, label: Flags) -> tuple[Floats, Ints, Ints]:
        """For each block that closes: its AUC, the pairs that it took, and the row after its last."""
        positive, negative = np.frombuffer(self.positive), np.frombuffer(self.negative)
        held, fresh, ups = len(positive) + len(negative), len(score), int(np.count_nonzero(label))
        if min(len(positive) + ups, len(negative) + fresh - ups) < PER_CLASS:
            self._hold(np.concatenate([positive, score[label]]), np.concatenate([negative, score[~label]]))
            self.taken += fresh
            return np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64)

        score = np.concatenate([positive, negative, score])
        label = np.concatenate([np.arange(held) < len(positive), label])
        bounds, closers = _bounds(label)
        auc = _aucs(score, label, bounds, closers)
        taken = bounds[1:] - bounds[:-1]
        taken[0] += self.taken - held
        score, label = score[bounds[-1] :], label[bounds[-1] :]
        self._hold(score[label], score[~label])
        self.taken = len(score)
        return auc, taken, bounds[1:] - held

    def _hold(self, positive: Floats, negative: Floats) -> None:
        self.positive, self.negative = positive[-LATEST:].tobytes(), negative[-LATEST:].tobytes()


def _bounds(label: Flags) -> tuple[Ints, Ints]:
    """Where blocks start and stop, and for each the rows of the five pairs of the class that closed it."""
    rows = len(label)
    beyond = np.full(PER_CLASS, rows)
    by_class = np.concatenate([label.nonzero()[0], beyond, (~label).nonzero()[0], beyond])
    # For a block that starts at each row: where its first positive and its first negative stand in `by_class`.
    up = np.zeros(rows + 1, np.int64)
    np.cumsum(label, out=up[1:])
    first_down = int(up[-1]) + PER_CLASS
    down = np.arange(first_down, first_down + rows + 1) - up
    fifth = by_class[PER_CLASS - 1 :] + 1
    stop_of = np.maximum(fifth.take(up), fifth.take(down)).data

    chain, stop = [], 0
    while stop <= rows:
        chain.append(stop)
        stop = stop_of[stop]
    bounds = np.array(chain)
    first = np.where(label[bounds[1:] - 1], up[bounds[:-1]], down[bounds[:-1]])
    return bounds, by_class[first + np.arange(PER_CLASS)[:, None]]


def _aucs(score: Floats, label: Flags, bounds: Ints, closers: Ints) -> Floats:
    """Compare every pair of a block with its five closers. Among themselves, their wins and losses cancel."""
    sizes = bounds[1:] - bounds[:-1]
    five, score = score[closers].repeat(sizes, axis=1), score[: bounds[-1]]
    margin = ((five > score).view(np.int8) - (five < score).view(np.int8)).sum(axis=0, dtype=np.int8)
    for block in (sizes > LATEST + PER_CLASS).nonzero()[0]:
        start, stop = bounds[block], bounds[block + 1]
        common = start + (label[start:stop] != label[stop - 1]).nonzero()[0]
        margin[common[:-LATEST]] = 0
    lead = np.add.reduceat(margin, bounds[:-1], dtype=np.int64)
    comparisons = PER_CLASS * np.minimum(sizes - PER_CLASS, LATEST)
    auc: Floats = (comparisons + np.where(label[bounds[1:] - 1], lead, -lead)) / (2 * comparisons)
    return auc
