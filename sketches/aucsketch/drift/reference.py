"""The standard that a stream is judged by, and three ways to come by one."""

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from aucsketch.arrays import Flags, Floats
from aucsketch.drift.blocks import Blocker
from aucsketch.drift.calibration import Calibration
from aucsketch.drift.fit import BLOCKS_FOR_BATCHES, Fit, Fitter
from aucsketch.drift.goal import Goal, elapsed_since
from aucsketch.drift.scores import Baseline
from aucsketch.drift.thinned import Thinned
from aucsketch.drift.variance import auc_and_guarded_variance
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable

KEPT_PER_CLASS = 500_000
SCORED = np.dtype([("score", "<f8")])
WEIGHTED = np.dtype([("score", "<f8"), ("weight", "<f8")])
_STRAY = 0.05
"""The share of steps that may go against the order in a file that counts as sorted."""


class Reference(Struct, frozen=True):
    auc: float
    variance: float = 0.0
    fit: Fit | None = None
    """None keeps `sequential` off: there were too few blocks."""
    positives: int = 0
    negatives: int = 0
    seconds: float | None = None
    """The span of traffic that it was learned from, where known."""
    calibration: Calibration | None = None
    baseline: Baseline | None = None
    """Of a validation set's scores."""

    @staticmethod
    def from_pairs(score: Floats, label: Flags, weight: Floats | None = None) -> "Reference | None":
        """From a validation set. None unless each class has two pairs."""
        table = ScoreTable.from_pairs(score, label, weight)
        if _is_sorted(score, label):
            order = np.random.default_rng(0).permutation(len(score))
            score, label = score[order], label[order]
        fitter = Fitter()
        fitter.add(Blocker().cut(score, label)[0])
        reference = _reference(table, fitter, table.positives, table.negatives, None)
        return reference and replace(reference, baseline=Baseline.of(score))


class Learner(Struct):
    """Learns from a stream's first pairs. The pooled AUC is exact up to 500,000 pairs a class, then from a sample."""

    weighted: bool = False
    positive: Thinned = field(default_factory=lambda: Thinned(KEPT_PER_CLASS))
    negative: Thinned = field(default_factory=lambda: Thinned(KEPT_PER_CLASS))
    first_time: float | None = None
    seconds: float = 0.0
    blocker: Blocker = field(default_factory=Blocker)
    fitter: Fitter = field(default_factory=Fitter)

    def progress(self, goal: Goal) -> float:
        """From 0 to 1."""
        ups, downs = self.positive.seen, self.negative.seen
        return min(
            1.0,
            min(ups, downs) / max(goal.per_class, 2),
            (ups + downs) / goal.pairs if goal.pairs else 1.0,
            self.seconds / goal.seconds if goal.seconds else 1.0,
        )

    def up_to_goal(self, pairs: Pairs, goal: Goal) -> tuple[Pairs, bool]:
        """The pairs to learn from, and whether they meet the goal."""
        self.first_time, elapsed = elapsed_since(self.first_time, self.seconds, pairs.time)
        ups = self.positive.seen + pairs.label.cumsum()
        seen = self.positive.seen + self.negative.seen + np.arange(1, len(pairs) + 1)
        enough = (seen >= goal.pairs) & (np.minimum(ups, seen - ups) >= max(goal.per_class, 2))
        enough &= elapsed >= goal.seconds
        pairs = pairs[: int(enough.argmax()) + 1] if enough[-1] else pairs
        self.seconds = float(elapsed[len(pairs) - 1])
        return pairs, bool(enough[-1])

    def take(self, pairs: Pairs, goal: Goal) -> tuple[int, Reference | None]:
        """How many of these pairs it used, and the reference if they completed it."""
        if not len(pairs):
            return 0, None
        pairs, enough = self.up_to_goal(pairs, goal)
        self.fitter.add(self.blocker.cut(pairs.score, pairs.label)[0])
        rows = np.empty(len(pairs), WEIGHTED if self.weighted else SCORED)
        rows["score"] = pairs.score
        if self.weighted:
            rows["weight"] = 1.0 if pairs.weight is None else pairs.weight
        self.positive.extend(rows[pairs.label])
        self.negative.extend(rows[~pairs.label])
        return len(pairs), self._finish(rows.dtype) if enough else None

    def _finish(self, dtype: np.dtype[np.void]) -> Reference | None:
        positive = self.positive.rows(dtype)
        rows = np.concatenate([positive, self.negative.rows(dtype)])
        label = np.arange(len(rows)) < len(positive)
        table = ScoreTable.from_pairs(rows["score"], label, rows["weight"] if self.weighted else None)
        seconds = None if self.first_time is None else self.seconds
        return _reference(table, self.fitter, self.positive.seen, self.negative.seen, seconds)


class StatedLearner(Struct):
    """Completes a stated AUC with the one thing that it does not say: how much block AUCs vary."""

    blocker: Blocker = field(default_factory=Blocker)
    fitter: Fitter = field(default_factory=Fitter)

    def progress(self) -> float:
        return self.fitter.blocks / BLOCKS_FOR_BATCHES

    def take(self, pairs: Pairs, auc: float) -> tuple[int, Reference | None]:
        """How many of these pairs it used, and the reference if they completed it."""
        wanted = BLOCKS_FOR_BATCHES - self.fitter.blocks
        blocks, _, stops = self.blocker.cut(pairs.score, pairs.label)
        self.fitter.add(blocks[:wanted])
        if len(blocks) < wanted:
            return len(pairs), None
        return int(stops[wanted - 1]), Reference(auc, fit=self.fitter.fit(stated=auc))


def _reference(table: ScoreTable, fitter: Fitter, ups: int, downs: int, seconds: float | None) -> Reference | None:
    pooled = auc_and_guarded_variance(table)
    return None if pooled is None else Reference(*pooled, fitter.fit(), ups, downs, seconds, Calibration.of(table))


def _is_sorted(score: Floats, label: Flags) -> bool:
    """By label or by score, either way, wholly or within groups. Its blocks would say nothing about live traffic."""
    positives = int(np.count_nonzero(label))
    changes_if_mixed = 2 * positives * (len(label) - positives) / max(len(label), 1)
    by_label = np.count_nonzero(label[1:] != label[:-1]) <= max(_STRAY * changes_if_mixed, 1)
    rises, falls = np.count_nonzero(score[1:] > score[:-1]), np.count_nonzero(score[1:] < score[:-1])
    return bool(by_label or min(rises, falls) <= _STRAY * (rises + falls))
