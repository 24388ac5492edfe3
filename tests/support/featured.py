"""A simulated model with 20 features, and four ways to break one."""

import numpy as np

from aucsketch.drift.goal import Goal
from aucsketch.features.binning import SAMPLE, Binning
from aucsketch.features.monitor import Features, Rows

NAMES = [f"x{column}" for column in range(20)]
CATEGORICAL = range(0, 20, 4)
NUMERIC = [column for column in range(20) if column not in CATEGORICAL]
INDEPENDENT = range(15, 20)
FAULTS = {"null": range(20), "unit": NUMERIC, "new category": CATEGORICAL, "shuffled": range(20)}
"""With the features that each can befall."""


class World:
    """Fifteen features share three hidden factors, and five are independent. About a tenth of the labels are positive.

    Five are categories of 3 to 40 values. Of the numbers, a third each are normal, log-normal, and 60% zeros.
    """

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.loading = np.where(np.arange(20) < 15, rng.uniform(0.4, 0.8, 20), 0)
        self.effect = rng.uniform(0.2, 0.6, 20) * rng.choice([-1, 1], 20)
        self.categories = {column: rng.permutation(rng.integers(3, 41)) for column in CATEGORICAL}

    def draw(self, size, fault=None, column=None):
        """A row of values for each feature, and the labels."""
        rng, loading = self.rng, self.loading[:, None]
        hidden = loading * rng.standard_normal((3, size))[np.arange(20) % 3]
        hidden += np.sqrt(1 - loading**2) * rng.standard_normal((20, size))
        label = self.effect @ hidden + rng.logistic(size=size) > 3.3
        values = hidden.copy()
        values[1::4], values[2::4] = 1000 * np.exp(hidden[1::4]), 50 * np.maximum(hidden[2::4] - 0.25, 0)
        for index, names in self.categories.items():
            values[index] = names[((hidden[index] + 2.5) / 5 * len(names)).clip(0, len(names) - 1).astype(int)]
        if fault == "null":
            values[column] = np.nan
        elif fault == "unit":
            values[column] *= self.unit
        elif fault == "new category":
            values[column, rng.random(size) < 0.1] = 99
        elif fault == "shuffled":
            rng.shuffle(values[column])
        return values, label

    unit = 100

    def binnings(self):
        sample = self.draw(SAMPLE)[0]
        kinds = ["category" if column in CATEGORICAL else None for column in range(20)]
        return {name: Binning.of(row, kind=kind) for name, row, kind in zip(NAMES, sample, kinds, strict=True)}

    def learned(self, rows=50_000):
        features = Features.learning(self.binnings())
        feed(features, *self.draw(rows), goal=Goal(rows, 0))
        return features


def binned(binnings, values):
    return np.column_stack([binning.bin(row) for binning, row in zip(binnings, values, strict=True)])


def feed(features, values, label=None, goal=None):
    """Each prediction is followed at once by its label, if it has one."""
    codes = binned(features.binnings, values)
    rows = Rows(codes, np.full(len(codes), np.nan), np.arange(len(codes)), label)
    return features.update(rows, None if label is None else rows, goal or Goal())
