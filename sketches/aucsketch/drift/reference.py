"""The standard that a stream is judged by, and three ways to come by one."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints
from aucsketch.drift.blocks import Blocker
from aucsketch.drift.calibration import Calibration
from aucsketch.drift.fit import BLOCKS_FOR_BATCHES, KEPT_BLOCKS, Fall, Fit, Fitter
from aucsketch.drift.goal import Goal, elapsed_since
from aucsketch.drift.scores import Baseline
from aucsketch.drift.thinned import Thinned
from aucsketch.drift.variance import auc_and_guarded_variance
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable

KEPT_PER_CLASS = 500_000
SCORED = np.dtype([("score", "<f8")])
WEIGHTED = np.dtype([("score", "<f8"), ("weight", "<f8")])
FIRST_REVIEW = 150
"""Pairs of each class, which make about the fewest blocks that a fit needs."""
DRAFTS_AFTER = 21 * 86_400.0
"""A shorter span could take a daily or a weekly cycle for a fall."""
LIKELY, CERTAIN = 2.5, 4.0
"""A fall of so many standard errors holds the next draft back; one of so many ends the reference."""
_COUNTS = np.dtype([("positives", "<u4"), ("negatives", "<u4")])
_LEAST_REACH = 2000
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
    draft: bool = False
    """Learning goes on, and one from more pairs will take its place."""

    @staticmethod
    def from_pairs(score: Floats, label: Flags, weight: Floats | None = None) -> "Reference | None":
        """From a validation set. None unless each class has two pairs."""
        table = ScoreTable.from_pairs(score, label, weight)
        if _is_sorted(score, label):
            order = np.random.default_rng(0).permutation(len(score))
            score, label = score[order], label[order]
        fitter = Fitter()
        fitter.add(Blocker().cut(score, label)[0])
        if (measured := _measure(table)) is None:
            return None
        counts = table.positives, table.negatives
        return Reference(*measured[:2], fitter.fit(), *counts, None, measured[2], Baseline.of(score))


Rows = NDArray[np.void]
Measured = tuple[float, float, Calibration | None]
"""An AUC, its variance, and what the scores mean."""


class Span(NamedTuple):
    """What a reference would be made of. Each class's scores are in the order in which they came."""

    positive: Floats
    negative: Floats
    auc: float | None
    """The mean of its blocks."""
    complete: bool


Doubts = Callable[[Span], str | None]
"""Why no reference should be made of a span, if there is a reason."""


class Ranking(Protocol):
    """Which pairs are compared with each other: all of them, or only those of one version."""

    dtype: np.dtype[np.void]

    def gather(self, pairs: Pairs, first: int) -> tuple[Rows, Floats, Ints]:
        """The rows to keep, and the AUC and the end of each block that closes. `first` is their offset."""

    def measure(self, positive: Rows, negative: Rows) -> Measured | None: ...


class _OneScale:
    def __init__(self, learner: "Learner") -> None:
        self._learner, self.dtype = learner, WEIGHTED if learner.weighted else SCORED

    def gather(self, pairs: Pairs, first: int) -> tuple[Rows, Floats, Ints]:
        rows = np.empty(len(pairs), self.dtype)
        rows["score"] = pairs.score
        if self._learner.weighted:
            rows["weight"] = 1.0 if pairs.weight is None else pairs.weight
        auc, _, stops = self._learner.blocker.cut(pairs.score, pairs.label)
        return rows, auc, stops

    def measure(self, positive: Rows, negative: Rows) -> Measured | None:
        rows = np.concatenate([positive, negative])
        label = np.arange(len(rows)) < len(positive)
        return _measure(ScoreTable.from_pairs(rows["score"], label, rows["weight"] if self._learner.weighted else None))


class Learner(Struct):
    """Learns from a stream's first pairs. The pooled AUC is exact up to 500,000 pairs a class, then from a sample.

    It reviews its span at the goal, and on the way each time that the rarer class has grown by a quarter.
    """

    weighted: bool = False
    positive: Thinned = field(default_factory=lambda: Thinned(KEPT_PER_CLASS))
    negative: Thinned = field(default_factory=lambda: Thinned(KEPT_PER_CLASS))
    first_time: float | None = None
    seconds: float = 0.0
    blocker: Blocker = field(default_factory=Blocker)
    fitter: Fitter = field(default_factory=Fitter)
    counts_after: Thinned = field(default_factory=lambda: Thinned(KEPT_BLOCKS))
    """The pairs of each class as each block closed, so that the span can be cut there."""
    drafted: bool = False
    doubt: str | None = None
    """Why the last review threw the span away."""
    retry_at: int = 0
    """If there was no AUC when the goal was met: the pairs at which to try again."""

    def progress(self, goal: Goal) -> float:
        """From 0 to 1."""
        ups, downs = self.positive.seen, self.negative.seen
        return min(
            1.0,
            min(ups, downs) / max(goal.per_class, 2),
            (ups + downs) / goal.pairs if goal.pairs else 1.0,
            self.seconds / goal.seconds if goal.seconds else 1.0,
        )

    def ready_at(self, goal: Goal) -> float | None:
        """About when there will be a reference, or a draft."""
        if self.first_time is None or not self.seconds or not (progress := self.progress(goal)):
            return None
        seconds = self.seconds / progress
        if goal.min_drop is not None:
            pace = self.seconds / min(self.positive.seen, self.negative.seen)
            seconds = min(seconds, pace * _next_review(int(max(DRAFTS_AFTER, self.seconds) / pace)))
        return self.first_time + seconds

    def take(
        self, pairs: Pairs, goal: Goal, doubts: Doubts = lambda _: None, ranking: Ranking | None = None
    ) -> tuple[int, Reference | None]:
        """How many of these pairs it used, and what they gave. It stops early at a draft, a reference or a `doubt`."""
        ranking, used = ranking or _OneScale(self), 0
        while used < len(pairs):
            # Doubts can start it over every few hundred pairs, so looking at all the rest would take quadratic time.
            reach = _LEAST_REACH + 4 * (self.positive.seen + self.negative.seen)
            part, due, met = self._up_to_review(pairs[used : used + reach], goal)
            self._gather(part, *ranking.gather(part, used))
            used += len(part)
            if due and ((reference := self._review(goal, met, doubts, ranking)) or self.doubt):
                return used, reference
        return used, None

    def _up_to_review(self, pairs: Pairs, goal: Goal) -> tuple[Pairs, bool, bool]:
        """The pairs to learn from, whether a review is due after them, and whether they meet the goal."""
        first_time, elapsed = elapsed_since(self.first_time, self.seconds, pairs.time)
        ups = self.positive.seen + pairs.label.cumsum()
        seen = self.positive.seen + self.negative.seen + np.arange(1, len(pairs) + 1)
        fewest = np.minimum(ups, seen - ups)
        met = (seen >= max(goal.pairs, self.retry_at)) & (fewest >= max(goal.per_class, 2)) & (elapsed >= goal.seconds)
        due = met | (fewest >= _next_review(min(self.positive.seen, self.negative.seen)))
        last = int(due.argmax()) if due[-1] else len(pairs) - 1
        if self.first_time is None and not np.isnan(pairs.time[: last + 1]).all():
            self.first_time = first_time
        self.seconds = float(elapsed[last])
        return pairs[: last + 1], bool(due[last]), bool(met[last])

    def _gather(self, pairs: Pairs, rows: Rows, blocks: Floats, stops: Ints) -> None:
        if len(blocks):
            counts, ups = np.empty(len(blocks), _COUNTS), pairs.label.cumsum()[stops - 1]
            counts["positives"], counts["negatives"] = self.positive.seen + ups, self.negative.seen + stops - ups
            self.counts_after.extend(counts)
            self.fitter.add(blocks)
        self.positive.extend(rows[pairs.label])
        self.negative.extend(rows[~pairs.label])

    def _review(self, goal: Goal, met: bool, doubts: Doubts, ranking: Ranking) -> Reference | None:
        counts, fit = (self.positive.seen, self.negative.seen), self.fitter.fit()
        self.doubt = doubts(self._span(counts, fit, met, ranking))
        quiet = goal.min_drop is not None and self.seconds >= DRAFTS_AFTER
        fall = self._fall(goal) if met or quiet or self.doubt else None
        if fall and fall.errors >= CERTAIN:
            ends = self.counts_after.rows(_COUNTS)
            counts, fit, met = ends[(fall.before.blocks - 1) // self.counts_after.stride].item(), fall.before, True
            self.doubt = doubts(self._span(counts, fit, met, ranking))
        if self.doubt:
            fresh = Learner(self.weighted, doubt=self.doubt)
            for name in self.__struct_fields__:
                setattr(self, name, getattr(fresh, name))
            return None
        if not met and (not quiet or fit is None or (self.drafted and fall and fall.errors >= LIKELY)):
            return None
        seen = self.positive.seen + self.negative.seen
        if (measured := ranking.measure(*self._first(counts, ranking))) is None:
            self.retry_at = 2 * seen
            return None
        self.drafted = True
        seconds = None if self.first_time is None else self.seconds * (sum(counts) / seen)
        return Reference(*measured[:2], fit, *counts, seconds, measured[2], draft=not met)

    def _fall(self, goal: Goal) -> Fall | None:
        if goal.min_drop is None or self.counts_after.seen != self.fitter.blocks:  # An earlier release kept no counts.
            return None
        fall = self.fitter.likeliest_fall()
        return fall if fall and fall.drop > goal.min_drop else None

    def _first(self, counts: tuple[int, int], ranking: Ranking) -> tuple[Rows, Rows]:
        positive, negative = (
            kept.rows(ranking.dtype)[: -(-count // kept.stride)]
            for kept, count in zip((self.positive, self.negative), counts, strict=True)
        )
        return positive, negative

    def _span(self, counts: tuple[int, int], fit: Fit | None, complete: bool, ranking: Ranking) -> Span:
        positive, negative = self._first(counts, ranking)
        so_far = self.fitter.total / self.fitter.blocks if self.fitter.blocks else None
        return Span(positive["score"], negative["score"], fit.mean if fit else so_far, complete)


def _next_review(fewest: int) -> int:
    review = FIRST_REVIEW
    while review <= fewest:
        review += review // 4
    return review


class StatedLearner(Struct):
    """Completes a stated AUC with the one thing that it does not say: how much block AUCs vary."""

    blocker: Blocker = field(default_factory=Blocker)
    fitter: Fitter = field(default_factory=Fitter)

    def progress(self) -> float:
        return self.fitter.blocks / BLOCKS_FOR_BATCHES

    def take(self, pairs: Pairs, auc: float, weighted: bool = False) -> tuple[int, Reference | None]:
        """How many of these pairs it used, and the reference if they completed it.

        Blocks ignore weights, so a weighted AUC does not say what their mean should be. They then keep their own.
        """
        wanted = BLOCKS_FOR_BATCHES - self.fitter.blocks
        blocks, _, stops = self.blocker.cut(pairs.score, pairs.label)
        self.fitter.add(blocks[:wanted])
        if len(blocks) < wanted:
            return len(pairs), None
        return int(stops[wanted - 1]), Reference(auc, fit=self.fitter.fit(stated=None if weighted else auc))


def _measure(table: ScoreTable) -> Measured | None:
    pooled = auc_and_guarded_variance(table)
    return None if pooled is None else (*pooled, Calibration.of(table))


def _is_sorted(score: Floats, label: Flags) -> bool:
    """By label or by score, either way, wholly or within groups. Its blocks would say nothing about live traffic."""
    positives = int(np.count_nonzero(label))
    changes_if_mixed = 2 * positives * (len(label) - positives) / max(len(label), 1)
    by_label = np.count_nonzero(label[1:] != label[:-1]) <= max(_STRAY * changes_if_mixed, 1)
    rises, falls = np.count_nonzero(score[1:] > score[:-1]), np.count_nonzero(score[1:] < score[:-1])
    return bool(by_label or min(rises, falls) <= _STRAY * (rises + falls))
