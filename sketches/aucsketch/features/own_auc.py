"""The check that needs labels: how well each feature ranks the pairs by itself."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints
from aucsketch.drift.goal import Goal
from aucsketch.features.binning import MISSING, WIDTH, Binning, Codes
from aucsketch.features.findings import HOLDS, Finding
from aucsketch.features.rows import Block, Cutter, flat, mid_ranks, unpacked

PER_CLASS = 100
"""Blocks are gathered into a group until it has this many of each class."""
FEWEST = 10
"""Of each class, for an AUC."""
SHOWN = 4
"""The groups that the figure covers."""
HORIZON = 16
"""The groups that the check looks back over."""
MIN_LOSS = 0.5
"""Of the reference's distance from 0.5."""
STANDARD_ERRORS = 5.0


class OwnAuc(Struct, dict=True):
    """Takes rows of codes with the label as one more column. Missing values and weights are left out."""

    binnings: tuple[Binning, ...]
    cutter: Cutter = field(default_factory=Cutter)
    halves: bytes = b""
    """The reference's counts, of its even and its odd rows."""
    learned: bool = False

    open_group: bytes = b""
    opened_at: int = 0
    recent: list[bytes] = []
    history: bytes = b""
    """For each of the last groups and each feature: the AUC times its precision, and that precision."""
    starts: list[int] = []
    """The predictions seen when each of them began."""

    @staticmethod
    def of(binnings: Sequence[Binning], rows: Codes) -> "OwnAuc":
        """With these rows as the reference, if they hold enough of each class."""
        watch = OwnAuc(tuple(binnings))
        if min(_classes(_count(rows))) >= FEWEST:
            watch._learn(rows)
            watch.learned = True
        return watch

    @cached_property
    def _order(self) -> Ints:
        return self._order_by(self._counts(self.halves, np.int64).sum(axis=0))

    @cached_property
    def reference(self) -> tuple[Floats, Floats]:
        """Each feature's AUC, NaN if it has none, and the precision of that."""
        halves = self._counts(self.halves, np.int64)
        auc, precision = _auc(halves.sum(axis=0), self._order)
        # An order of categories flatters the rows that it came from, so each half is ranked by the other's.
        one, other = (_auc(halves[i], self._order_by(halves[1 - i]), 1)[0] for i in range(2))
        return np.where(self._categorical & (precision > 0), (one + other) / 2, auc), precision

    @cached_property
    def _categorical(self) -> Flags:
        return np.array([binning.kind == "category" for binning in self.binnings])

    def latest(self) -> Floats:
        """Each feature's AUC over the last groups and the pairs since. Categories have none without a reference."""
        counts = _count(self.cutter.waiting(len(self.binnings) + 1))
        counts += self._counts(b"".join([*self.recent, self.open_group]), np.uint32).sum(axis=0, dtype=np.int64)
        if self.learned:
            return _auc(counts, self._order)[0]
        return np.where(self._categorical, np.nan, _auc(counts, self._order_by(counts))[0])

    def take(self, block: Block, goal: Goal, seen: int) -> list[Finding] | None:
        """None unless the block led to a check. `seen` counts predictions."""
        counts = _count(block.codes) + self._counts(self.open_group, np.uint32).sum(axis=0, dtype=np.int64)
        closes, start, judged = min(_classes(counts)) >= PER_CLASS, self.opened_at, self.learned
        self.open_group = counts.astype(np.uint32).tobytes()
        if closes:
            self.recent, self.open_group, self.opened_at = [*self.recent[1 - SHOWN :], self.open_group], b"", seen
        if not judged:
            classes = _classes(self._learn(block.codes).sum(axis=0))
            enough = sum(classes) >= goal.pairs and min(classes) >= max(goal.per_class, FEWEST)
            self.learned = enough and block.seconds >= goal.seconds
        if not (closes and judged):
            return None
        auc, precision = _auc(counts, self._order)
        row = np.array([np.where(precision > 0, auc * precision, 0), precision]).tobytes()
        self.history, self.starts = (self.history + row)[-HORIZON * len(row) :], [*self.starts[1 - HORIZON :], start]
        return self._judge()

    def _judge(self) -> list[Finding]:
        """Tries every stretch that ends now: a strong feature's loss shows soon, and a weak one's in the end."""
        running = unpacked(self.history, np.float64, 2, len(self.binnings))[::-1].cumsum(axis=0)
        (then, certainty), precision = self.reference, running[:, 1]
        with np.errstate(divide="ignore", invalid="ignore"):
            now = running[:, 0] / precision
            share = (then - now) / (then - 0.5)
            errors = (then - now) * np.sign(then - 0.5) / np.sqrt(1 / precision + 1 / certainty)
            # A feature that never ranked anything has nothing to lose.
            ranked = abs(then - 0.5) * np.sqrt(certainty) > 3
            evidence = np.minimum(errors / STANDARD_ERRORS, share / MIN_LOSS)
            # What lies before a stretch that is well beyond doubt is over.
            mended = np.logical_or.accumulate((MIN_LOSS - share) * abs(then - 0.5) * np.sqrt(precision) > 3)
        evidence = np.where(ranked & (precision > 0) & ~mended, evidence, 0)
        found = []
        for column in np.flatnonzero(evidence.max(axis=0) >= HOLDS).tolist():
            back = int(evidence[:, column].argmax())
            figures = then[column], now[back, column], evidence[back, column], min(share[back, column], 1)
            before, after, weight, extent = map(float, figures)
            found.append(Finding(column, "own_auc", before, after, weight, extent, self.starts[-back - 1] + 1))
        return found

    def _learn(self, rows: Codes) -> Ints:
        halves: Ints = np.array([_count(rows[::2]), _count(rows[1::2])])
        if self.halves:
            halves += self._counts(self.halves, np.int64)
        self.halves = halves.tobytes()
        return halves

    def _counts(self, data: bytes, dtype: type[np.int64 | np.uint32]) -> NDArray[Any]:
        return unpacked(data, dtype, 2, len(self.binnings), WIDTH)

    def _order_by(self, counts: Ints) -> Ints:
        """The places of each feature's bins but missing: numbers ascending, categories by their rate of positives."""
        down, up = counts[..., :MISSING]
        rate = (up + counts[1, 0].sum() / max(counts[:, 0].sum(), 1)) / (up + down + 1)
        order = np.where(self._categorical[:, None], rate.argsort(axis=1, kind="stable"), np.arange(MISSING))
        return order + WIDTH * np.arange(len(order))[:, None]


def _count(rows: Codes) -> Ints:
    """By label, feature and bin."""
    places = flat(rows[:, :-1])
    size = places.shape[1] * WIDTH
    places += rows[:, -1:].astype(np.int64) * size
    return np.bincount(places.ravel(), minlength=2 * size).reshape(2, -1, WIDTH)


def _classes(counts: Ints) -> list[int]:
    classes: list[int] = counts[:, 0].sum(axis=1).tolist()
    return classes


def _auc(counts: Ints, order: Ints, fewest: int = FEWEST) -> tuple[Floats, Floats]:
    """For each feature: the AUC, and one over the variance that it has at most if the feature ranks nothing."""
    ordered = counts.reshape(2, -1).take(order, axis=1)
    downs, ups = ordered.sum(axis=2)
    known = np.minimum(ups, downs) >= fewest
    auc = (ordered[1] * mid_ranks(ordered[0])).sum(axis=1) / np.maximum(ups, 1)
    return np.where(known, auc, np.nan), known * 12.0 * ups * downs / (ups + downs + 1)
