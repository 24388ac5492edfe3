"""The AUC, with DeLong's variance and a confidence interval on the logit scale.

With weights w, each class of n pairs adds sum(w^2 (V - A)^2) / sum(w)^2 * n / (n - 1) to the variance, where A is the
AUC and V is the share of the other class that a pair is rightly ranked against.
"""

import math

from aucsketch.arrays import Floats
from aucsketch.figures.sweep import Stretch
from aucsketch.table import ScoreTable

TAIL = 0.025
Z = 1.959963984540054
"""The normal quantile that leaves `TAIL` above it."""


class _Placements:
    """One class's placements: for each of its pairs, the weight of the other class above it, ties counting half."""

    def __init__(self, count: int, squared: Floats | None, spread: bool) -> None:
        self._count, self._squared, self._spread = count, squared, spread
        self.total = 0.0
        self._moments: list[tuple[float, float, float]] = []
        self._counted = 0.0

    def add(self, rows: slice, weight: Floats, from_top: Floats, other: Floats, other_from_top: Floats) -> None:
        placement = other * -0.5
        placement += other_from_top
        total = float(weight.dot(placement))
        self.total += total
        if not self._spread:
            return
        if self._squared is None:
            squared, mass = weight, float(from_top[0]) - self._counted
            self._counted += mass
        else:
            squared = self._squared[rows]
            mass = float(squared.sum())
        if mass:
            # The AUC is not known yet. Squares about each stretch's own mean can be moved to it without cancellation.
            mean = (total if self._squared is None else float(squared.dot(placement))) / mass
            placement -= mean
            placement *= placement
            self._moments.append((mass, mean, float(squared.dot(placement))))

    def variance(self, weight: float, other_weight: float, nearest_end: float) -> float:
        centre = self.total / weight
        squares = sum(own + mass * (mean - centre) ** 2 for mass, mean, own in self._moments)
        # The true share never passes this bound. Rounding could, with weights and an AUC at or next to 0 or 1.
        share = min(squares / (weight * other_weight) ** 2, 2 * nearest_end**2)
        return share * self._count / (self._count - 1)


class Area:
    """Fed the stretches of one sweep of a table that holds both classes."""

    def __init__(self, table: ScoreTable, positive: float, negative: float, spread: bool) -> None:
        self._table, self._positive, self._negative = table, positive, negative
        self._spread = spread and min(table.positives, table.negatives) > 1
        self._lost = _Placements(table.positives, table.positive_squared, self._spread)
        self._won = _Placements(table.negatives, table.negative_squared, self._spread)
        # Sums of counts and half counts are exact in floats up to here; past it, Python's integers take over.
        self._outgrows_floats = not table.weighted and table.positives * table.negatives >= 2**52
        self._twice_won = 0

    def add(self, stretch: Stretch) -> None:
        rows, positive, negative, true, false = stretch
        self._won.add(rows, negative, false, positive, true)
        self._lost.add(rows, positive, true, negative, false)
        if self._outgrows_floats:
            twice = (2 * true - positive).tolist()
            self._twice_won += sum(int(a) * int(b) for a, b in zip(negative.tolist(), twice, strict=True))

    @property
    def auc(self) -> float:
        if self._outgrows_floats:
            return self._twice_won / (2 * self._table.positives * self._table.negatives)
        # Unlike the product of the class weights, this divisor makes a perfect weighted window exactly 1.
        return self._won.total / (self._won.total + self._lost.total)

    @property
    def variance(self) -> float | None:
        if not self._spread:
            return None
        if len(self._table.score) == 1:
            return 0.0
        positive, negative = self._positive, self._negative
        nearest_end = min(self._won.total, self._lost.total) / (positive * negative)
        of_positives = self._lost.variance(positive, negative, nearest_end)
        return of_positives + self._won.variance(negative, positive, nearest_end)

    def figures(self) -> dict[str, float]:
        auc, variance = self.auc, self.variance
        found = {"auc": auc, "gini": 2 * auc - 1}
        if variance is not None:
            found["auc_stderr"] = stderr = math.sqrt(variance)
            found["auc_lower"], found["auc_upper"] = self._logit_interval(stderr) if stderr else self._exact_interval()
        return found

    def _logit_interval(self, stderr: float) -> tuple[float, float]:
        won, lost = self._won.total, self._lost.total
        odds_ratio = math.exp(Z * stderr * (won + lost) ** 2 / (won * lost))
        return won / (won + lost * odds_ratio), won / (won + lost / odds_ratio)

    def _exact_interval(self) -> tuple[float, float]:
        """For a window in which every comparison ends alike (won, lost or tied), so that DeLong sees no variance.

        It holds as many independent comparisons as its smaller class has pairs. If k of them end alike, the chance of
        that ending is at least TAIL^(1/k) (Clopper and Pearson). The remaining chance may go either way.
        """
        table = self._table
        comparisons: float = min(table.positives, table.negatives)
        if table.positive_squared is not None and table.negative_squared is not None:
            comparisons = min(
                self._positive**2 / float(table.positive_squared.sum()),
                self._negative**2 / float(table.negative_squared.sum()),
            )
        alike = math.pow(TAIL, 1 / comparisons)
        return self.auc * alike, 1 - (1 - self.auc) * alike
