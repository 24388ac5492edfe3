"""The time as the engine is told it."""

import math

from msgspec import Struct


class Clock(Struct, frozen=True):
    now: float
    started: float = -math.inf
    """When the daemon started. No wait ends within `labels.grace` of it."""
    horizon: float = math.inf
    """The event time that the slowest source with a backlog has reached. No later wait ends."""
    replaying: bool = False
    """Each event arrives at its own time, and an event without one never expires."""
    logged: bool = False
    """The events may be read long after they were written. So only their times say which uses of an id are one."""
