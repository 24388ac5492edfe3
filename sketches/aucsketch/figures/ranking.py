"""The sums behind the figures that depend only on the order of the scores. Each is fed the stretches of one sweep."""

import numpy as np

from aucsketch.arrays import Floats
from aucsketch.figures.sweep import Stretch


class AveragePrecision:
    def __init__(self, positive: float) -> None:
        self._positive = positive
        self._sum = 0.0

    def add(self, stretch: Stretch) -> None:
        precision = stretch.true_positive + stretch.false_positive
        np.divide(stretch.true_positive, precision, out=precision)
        self._sum += float(stretch.positive.dot(precision))

    def figures(self) -> dict[str, float]:
        return {"average_precision": min(self._sum / self._positive, 1.0)}


class LargestGap:
    def __init__(self, positive: float, negative: float) -> None:
        self._positive, self._negative = positive, negative
        self._largest = 0.0

    def add(self, stretch: Stretch) -> None:
        true, false = stretch.true_positive, stretch.false_positive
        # Both rates only rise, so the ends of a stretch bound its gaps, and most stretches need no closer look.
        if max(self._gap(true[0], false[-1]), -self._gap(true[-1], false[0])) > self._largest:
            gaps: Floats = true * self._negative - false * self._positive
            self._largest = max(self._largest, float(np.abs(gaps, out=gaps).max()))

    def _gap(self, true: float, false: float) -> float:
        return true * self._negative - false * self._positive

    def figures(self) -> dict[str, float]:
        return {"ks": min(self._largest / (self._positive * self._negative), 1.0)}


class TopShare:
    """The positives among a share of the pairs, highest scores first. Pairs that tie at the cut count in proportion."""

    def __init__(self, positive: float, negative: float, share: float) -> None:
        self._positive, self._limit = positive, share * (positive + negative)
        self._caught = self._taken = 0.0
        self._reached = False

    def add(self, stretch: Stretch) -> None:
        if self._reached:
            return
        _, positive, negative, true, false = stretch
        beyond = 0
        if true.item(0) + false.item(0) > self._limit:
            beyond = int(np.count_nonzero(true + false > self._limit))
        if beyond < len(true):
            self._caught, self._taken = true.item(beyond), true.item(beyond) + false.item(beyond)
        if beyond:
            tied_positive, tied_negative = positive.item(beyond - 1), negative.item(beyond - 1)
            self._caught += (self._limit - self._taken) * tied_positive / (tied_positive + tied_negative)
            self._reached = True

    @property
    def recall(self) -> float:
        return min(self._caught / self._positive, 1.0)

    @property
    def precision(self) -> float:
        return min(self._caught / self._limit, 1.0)


class AtAlertRate(TopShare):
    def figures(self) -> dict[str, float]:
        return {"recall_at_alert_rate": self.recall, "precision_at_alert_rate": self.precision}


class TopDecile(TopShare):
    def __init__(self, positive: float, negative: float) -> None:
        super().__init__(positive, negative, 0.1)

    def figures(self) -> dict[str, float]:
        return {"lift_top_decile": 10 * self.recall}


class PartialArea:
    def __init__(self, positive: float, negative: float, max_fpr: float) -> None:
        self._positive, self._max_fpr = positive, max_fpr
        self._limit = max_fpr * negative
        self._area = 0.0
        self._reached = 0.0

    def add(self, stretch: Stretch) -> None:
        if self._reached > self._limit:
            return
        _, positive, negative, true, false = stretch
        beyond = int(np.count_nonzero(false > self._limit))
        self._area += float(negative[beyond:].dot(true[beyond:] - 0.5 * positive[beyond:]))
        if beyond:
            # The limit cuts this row's straight piece of the curve.
            row = beyond - 1
            width = self._limit - (false[beyond] if beyond < len(false) else self._reached)
            height = true[row] - positive[row] * (1 - 0.5 * width / negative[row])
            self._area += float(width * height)
        self._reached = float(false[0])

    def figures(self) -> dict[str, float]:
        mean_tpr = min(self._area / self._limit / self._positive, 1.0)
        chance = self._max_fpr / 2
        return {
            "partial_auc": 0.5 * (1 + (mean_tpr - chance) / (1 - chance)),
            "partial_auc_raw": mean_tpr * self._max_fpr,
        }
