"""Hand's H-measure, from the convex hull of the ROC curve.

A false positive costs c and a false negative 1 - c, with c drawn from Beta(2, 2), as in Hand (2009). At its best
threshold, a model flags the pairs under an edge of the hull when their share of positives, q, exceeds c. Integrating
over c, an edge of weight m loses m s (1 + s) / 2, where s = q (1 - q). Guessing has a hull of one edge.
"""

import numpy as np

from aucsketch.arrays import Floats
from aucsketch.figures.sweep import Stretch

_BUFFERED = 50_000
"""Points are gathered up to this many before they are thinned, which bounds the memory."""
_FEW = 48
"""For so few points, a loop is quicker than a pass over arrays."""
_SAMPLE = 32


class HMeasure:
    """Fed the stretches of one sweep of a table that holds both classes."""

    def __init__(self, positive: float, negative: float) -> None:
        self._positive, self._negative = positive, negative
        self._false, self._true = [np.zeros(1)], [np.zeros(1)]
        self._unthinned = 0

    def add(self, stretch: Stretch) -> None:
        # Only a point that the curve reaches upwards and leaves rightwards can be a corner, or the last.
        corner = stretch.positive > 0
        corner[1:] &= stretch.negative[:-1] > 0
        corner[0] = True
        rows = corner.nonzero()[0][::-1]
        self._false.append(stretch.false_positive.take(rows))
        self._true.append(stretch.true_positive.take(rows))
        self._unthinned += len(rows)
        if self._unthinned > _BUFFERED:
            false, true = _hull(np.concatenate(self._false), np.concatenate(self._true))
            # A hull with many corners waits for as many new points, so the work stays linear.
            self._false, self._true, self._unthinned = [false], [true], -len(false)

    def figures(self) -> dict[str, float]:
        false, true = _hull(np.concatenate(self._false), np.concatenate(self._true))
        loss = _loss(true[1:] - true[:-1], false[1:] - false[:-1])
        guessing = _loss(np.array([self._positive]), np.array([self._negative]))
        return {"h_measure": max(1 - loss / guessing, 0.0)}


def _loss(positive: Floats, negative: Floats) -> float:
    weight = positive + negative
    mixed = (positive / weight) * (negative / weight)
    return float(weight.dot(mixed * (1 + mixed)))


def _hull(false: Floats, true: Floats) -> tuple[Floats, Floats]:
    """The upper hull of points that never fall in either coordinate, left to right."""
    # Of points straight above one another only the highest counts. An upright edge loses nothing.
    highest = np.append(false[:-1] < false[1:], True).nonzero()[0]
    return _corners(false.take(highest), true.take(highest))


def _corners(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    if len(x) > _FEW * _SAMPLE:
        # The hull of a sample lies under the true one, and already above most points.
        kept = (y >= np.interp(x, *_corners(x[::_SAMPLE], y[::_SAMPLE]), right=0)).nonzero()[0]
        x, y = x.take(kept), y.take(kept)
    while (count := len(x)) > _FEW:
        slope = (y[1:] - y[:-1]) / (x[1:] - x[:-1])
        turns = np.ones(count, np.bool_)
        np.greater(slope[:-1], slope[1:], out=turns[1:-1])
        x, y = x[turns], y[turns]
        if len(x) == count:
            return x, y
        if len(x) > 0.9 * count:
            # Passes that remove few points could go on for as many rounds as there are points.
            break
    return _monotone_chain(x, y)


def _monotone_chain(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    xs: list[float] = []
    ys: list[float] = []
    for right, top in zip(x.tolist(), y.tolist(), strict=True):
        while len(xs) > 1 and (ys[-1] - ys[-2]) * (right - xs[-1]) <= (top - ys[-1]) * (xs[-1] - xs[-2]):
            del xs[-1], ys[-1]
        xs.append(right)
        ys.append(top)
    return np.array(xs), np.array(ys)
