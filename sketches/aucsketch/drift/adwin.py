"""River's ADWIN as a second opinion on a score shift, run only when it is asked for."""

from typing import Any

import numpy as np

from aucsketch.arrays import Floats

EPOCH = 500
TAIL = 2 * EPOCH
"""The blocks that a caller must keep."""
RECENT = 80


class AdwinCheck:
    """Says whether ADWIN has seen a change, in either of two series, within the last 80 blocks.

    The answer for a block comes from detectors that start at the beginning of the epoch before that block's. So it
    depends on a bounded tail alone, a restart cannot alter it, and this object is only a cache. Quiet streams never
    ask, and never pay the second or two and the tens of megabytes that importing River takes.
    """

    def __init__(self) -> None:
        self._start = self._fed = -1
        self._detected = -RECENT
        self._detectors: list[Any] = []

    def saw_change(self, block: int, tail: Floats) -> bool:
        """`tail` has a row for each block, and ends with number `block`."""
        from river.drift import ADWIN

        start = max(block // EPOCH - 1, 0) * EPOCH
        if start != self._start:
            self._start, self._fed, self._detected = start, start, -RECENT
            self._detectors = [ADWIN(delta=0.002, clock=1) for _ in range(2)]
        for detector, series in zip(self._detectors, np.transpose(tail[self._fed - block - 1 :]), strict=True):
            for number, value in enumerate(series.tolist(), self._fed):
                detector.update(value)
                if detector.drift_detected:
                    self._detected = max(self._detected, number)
        self._fed = block + 1
        return block - self._detected < RECENT
