"""River's ADWIN as a second opinion on a score shift, run only when it is asked for."""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from aucsketch.arrays import Floats

log = logging.getLogger(__name__)

EPOCH = 500
TAIL = 2 * EPOCH
"""The blocks that a caller must keep."""
RECENT = 80

_SETTINGS: dict[str, Any] = {"delta": 0.002, "clock": 1, "max_buckets": 5, "min_window_length": 5, "grace_period": 10}


class _PublicAdwin:
    """River's documented class, behind the `update` of its compiled one."""

    def __init__(self) -> None:
        from river.drift import ADWIN

        self._adwin = ADWIN(**_SETTINGS)

    def update(self, value: float) -> bool:
        self._adwin.update(value)
        return bool(self._adwin.drift_detected)


@cache
def _adwin_class() -> Callable[[], Any]:
    """The compiled class that does the work of `river.drift.ADWIN`, which is not public but loads without SciPy."""
    try:
        from river._river_rust.drift import AdaptiveWindowing

        if AdaptiveWindowing(**_SETTINGS).update(0.0) is not False:
            raise TypeError("update does not tell whether it saw a change")
    except (ImportError, AttributeError, TypeError) as error:
        log.warning("River's compiled ADWIN has changed (%s); its public one is used, which takes 70 MB more", error)
        return _PublicAdwin
    return partial(AdaptiveWindowing, **_SETTINGS)


class AdwinCheck:
    """Says whether ADWIN has seen a change, in either of two series, within the last 80 blocks.

    The answer for a block comes from detectors that start at the beginning of the epoch before that block's. So it
    depends on a bounded tail alone, a restart cannot alter it, and this object is only a cache.
    """

    def __init__(self) -> None:
        self._start = self._fed = -1
        self._detected = -RECENT
        self._detectors: list[Any] = []

    def saw_change(self, block: int, tail: Floats) -> bool:
        """`tail` has a row for each block, and ends with number `block`."""
        start, new = max(block // EPOCH - 1, 0) * EPOCH, _adwin_class()
        if start != self._start:
            self._start, self._fed, self._detected = start, start, -RECENT
            self._detectors = [new(), new()]
        for place, series in enumerate(np.transpose(tail[self._fed - block - 1 :])):
            for number, value in enumerate(series.tolist(), self._fed):
                if self._detectors[place].update(value):
                    # As `river.drift.ADWIN` does, begin anew after a change.
                    self._detected, self._detectors[place] = max(self._detected, number), new()
        self._fed = block + 1
        return block - self._detected < RECENT
