"""The time as the engine is told it."""

import math

from msgspec import Struct


class Clock(Struct, frozen=True):
    now: float
    started: float = -math.inf
    """When the daemon last began to take writes. No wait ends within `labels.grace` of it."""
    watermark: float = math.inf
    """No wait ends later than this event time."""
    caught_up: float = math.inf
    """All that was sent before this moment has been read. A grace period must have passed by then to be over."""

    @property
    def reached(self) -> float:
        """The time up to which all labels are in."""
        return min(self.now, self.watermark)

    @property
    def read(self) -> float:
        return min(self.now, self.caught_up)
