"""Labelled scores, held as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints, Keys

HASHES = ("key", "group")
"""The columns in which 0 means none."""


@dataclass(slots=True)
class Pairs:
    """Pairs in release order. Nobody writes to the columns, so slices may share memory.

    A binary pair has one finite score, higher meaning positive, and a bool label. A multiclass pair has a row of
    scores and the uint16 index of its class. A column that would say nothing is None, and costs no memory.
    """

    score: Floats
    label: NDArray[Any]
    time: Floats
    """When each pair counts, in Unix seconds. NaN keeps a pair out of every time window."""
    predicted: Floats | None = None
    """When each score was made. None: at `time`."""
    weight: Floats | None = None
    """None: all 1."""
    key: Keys | None = None
    """A hash of each pair's id, for paired tests and corrections. 0 or None: no id."""
    number: Floats | None = None
    """Each pair's number in its log, where corrections have made them irregular. None: they are consecutive."""
    group: Keys | None = None
    """A hash of the value within which each pair is ranked for `grouped_auc`. 0 or None: it has none."""

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: slice | Flags | Ints) -> "Pairs":
        return Pairs(
            self.score[rows],
            self.label[rows],
            self.time[rows],
            None if self.predicted is None else self.predicted[rows],
            None if self.weight is None else self.weight[rows],
            None if self.key is None else self.key[rows],
            None if self.number is None else self.number[rows],
            None if self.group is None else self.group[rows],
        )

    @property
    def prediction_time(self) -> Floats:
        return self.time if self.predicted is None else self.predicted

    @staticmethod
    def concat(parts: Sequence["Pairs"]) -> "Pairs":
        """A copy of the parts, end to end and without their numbers. No parts give no binary pairs."""
        if not parts:
            return Pairs(np.empty(0), np.empty(0, np.bool_), np.empty(0))
        joined = Pairs(
            np.concatenate([part.score for part in parts]),
            np.concatenate([part.label for part in parts]),
            np.concatenate([part.time for part in parts]),
        )
        if any(part.predicted is not None for part in parts):
            joined.predicted = np.concatenate([part.prediction_time for part in parts])
        if any(part.weight is not None for part in parts):
            joined.weight = np.concatenate([np.ones(len(p)) if p.weight is None else p.weight for p in parts])
        for name in HASHES:
            columns = [(getattr(part, name), len(part)) for part in parts]
            if any(own is not None for own, _ in columns):
                filled = [np.zeros(size, np.uint64) if own is None else own for own, size in columns]
                setattr(joined, name, np.concatenate(filled))
        return joined
