"""The sliding AUC as a River metric. Importing this module imports River."""

import math
from typing import Any

from river import metrics

from aucsketch.sliding import SlidingAUC


class RollingROCAUC(metrics.base.BinaryMetric):
    """The exact AUC of the last `window_size` pairs, in which `pos_val` is the positive label.

    Reading it costs O(1), ties count half, and it is NaN until the window holds both classes.

    >>> metric = RollingROCAUC(window_size=3)
    >>> for label, score in [(True, 0.25), (False, 0.25), (False, 0.5)]:
    ...     metric.update(label, score)
    >>> metric
    RollingROCAUC: 25.00%
    """

    def __init__(self, window_size: int = 1000, pos_val: Any = True) -> None:
        # The base class would only add a confusion matrix, which a ranking has no use for.
        self.window_size = window_size
        self.pos_val = pos_val
        self._window = SlidingAUC(window_size)

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """`y_pred` is a score, or a probability for each label."""
        self._window.update(*self._pair(y_true, y_pred, w))

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Take a pair out again, if it is still held. The pair that it pushed out does not come back."""
        self._window._discard(*self._pair(y_true, y_pred, w))

    def get(self) -> float:
        auc = self._window.auc
        return math.nan if auc is None else auc

    def works_with(self, model: Any) -> bool:
        # The classes of anomaly detectors live in different modules in different versions of River.
        rivers_own: Any = metrics.ROCAUC
        return bool(rivers_own().works_with(model))

    @property
    def requires_labels(self) -> bool:
        return False

    @property
    def works_with_weights(self) -> bool:
        return False

    def _pair(self, y_true: Any, y_pred: Any, w: float) -> tuple[bool, float]:
        if w != 1:
            raise ValueError(f"RollingROCAUC takes no weights, but got w={w!r}")
        return bool(y_true == self.pos_val), y_pred.get(self.pos_val, 0.0) if isinstance(y_pred, dict) else y_pred
