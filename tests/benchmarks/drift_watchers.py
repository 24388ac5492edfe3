"""The drift signals and their two peers behind one face: learn from first pairs, then `alarms(pairs)`.

Each returns the places of its alarms, counted in pairs from the end of the reference.
"""

import numpy as np
from river.drift import ADWIN

from aucsketch.drift.blocks import Blocker
from aucsketch.drift.fit import Fitter
from aucsketch.drift.goal import Goal
from aucsketch.drift.level import Level
from aucsketch.drift.reference import Learner
from aucsketch.drift.scores import Scores
from aucsketch.drift.sequential import Sequential
from aucsketch.table import ScoreTable
from aucsketch.windows import CountWindow, PairLog

MIN_DROP = 0.02
BUDGET = 1_000_000


def learned(first):
    return Learner().take(first, Goal(len(first), 0))[1]


def fit_of(first):
    """The part of `learned` that `sequential` reads, in a fraction of the time."""
    fitter = Fitter()
    fitter.add(Blocker().cut(first.score, first.label)[0])
    return fitter.fit()


def fires(changes):
    return [change.event for change in changes if change.kind == "fire"]


class SequentialSignal:
    """With a learned reference, which grows, or with the same pairs as a supplied one, which does not."""

    def __init__(self, first, grows=True):
        self.fit = fit_of(first)
        self.detector, self.references = Sequential(grown=self.fit if grows else None), [self.fit]

    def changes(self, pairs):
        return self.detector.update(
            pairs.score, pairs.label, self.fit, MIN_DROP, BUDGET, on_growth=lambda _, fit: self.references.append(fit)
        )

    def alarms(self, pairs):
        # An episode that is slow to clear must not hide further false alarms.
        self.detector.firing = False
        return fires(self.changes(pairs))


class LevelSignal:
    def __init__(self, first):
        self.reference, self.level, self.log = learned(first), Level(), PairLog()
        self.windows = {str(size): CountWindow(self.log, size, True) for size in (10_000, 100_000)}
        self.log.append(first)
        self.start = self.log.end

    def alarms(self, pairs):
        seen, changes = self.log.end, []
        self.log.append(pairs)
        while (seen := self.level.next_check(seen)) <= self.log.end:
            for window in self.windows.values():
                window.advance(seen, 0.0)
            changes += self.level.check(seen, self.windows, self.reference, MIN_DROP)
        self.log.trim(list(self.windows.values()))
        return [event - self.start for event in fires(changes)]


class ScoresSignal:
    def __init__(self, first):
        self.detector, self.start = Scores(), len(first)
        self.detector.update(first.score, first.time, Goal(len(first)))

    def alarms(self, pairs):
        return [event - self.start for event in fires(self.detector.update(pairs.score, pairs.time, Goal()))]


class Chunks:
    """Alarms at each chunk of 5,000 whose AUC is over three standard deviations from the reference chunks' mean.

    Given a number of deviations, it alarms only on falls, so that none of its false alarms is spent on rises.
    """

    SIZE = 5000

    def __init__(self, first, deviations=None):
        aucs = self.aucs(first)
        self.mean, self.deviation, self.limit, self.seen = aucs.mean(), aucs.std(), deviations, 0

    def aucs(self, pairs):
        found = []
        for score, label in zip(pairs.score.reshape(-1, self.SIZE), pairs.label.reshape(-1, self.SIZE), strict=True):
            up, down = np.sort(score[label]), np.sort(score[~label])
            found.append((down.searchsorted(up) + down.searchsorted(up, "right")).mean() / (2 * len(down)))
        return np.array(found)

    def falls(self, pairs):
        """Of each chunk, in standard deviations."""
        return (self.mean - self.aucs(pairs)) / self.deviation

    def alarms(self, pairs):
        start, self.seen = self.seen, self.seen + len(pairs)
        beyond = abs(self.falls(pairs)) > 3 if self.limit is None else self.falls(pairs) > self.limit
        return (start + self.SIZE * (1 + np.flatnonzero(beyond))).tolist()


class AdwinOnErrors:
    """River's ADWIN, with its defaults, on the errors at the cut-off that is most accurate on the reference."""

    def __init__(self, first):
        table = ScoreTable.from_pairs(first.score, first.label)
        self.cut = table.score[(table.negative - table.positive).cumsum().argmax()]
        self.detector, self.seen = ADWIN(), -len(first)
        self.alarms(first)

    def alarms(self, pairs):
        found, detector = [], self.detector
        for event, error in enumerate(((pairs.score > self.cut) != pairs.label).astype(float).tolist(), self.seen + 1):
            detector.update(error)
            if detector.drift_detected:
                found.append(event)
        self.seen += len(pairs)
        return found
