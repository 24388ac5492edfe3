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
    replaying: bool = False
    """Each event arrives at its own time, and an event without one never expires."""
    logged: bool = False
    """The events may be read long after they were written. So only their times say which uses of an id are one."""
