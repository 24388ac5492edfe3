"""Cut a stream of pairs into tiny disjoint blocks, and take the AUC of each."""

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Flags, Floats, Ints
from aucsketch.loops import block_aucs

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
        auc, bounds = block_aucs(score, label, PER_CLASS, LATEST)
        taken = bounds[1:] - bounds[:-1]
        taken[0] += self.taken - held
        score, label = score[bounds[-1] :], label[bounds[-1] :]
        self._hold(score[label], score[~label])
        self.taken = len(score)
        return auc, taken, bounds[1:] - held

    def _hold(self, positive: Floats, negative: Floats) -> None:
        self.positive, self.negative = positive[-LATEST:].tobytes(), negative[-LATEST:].tobytes()
