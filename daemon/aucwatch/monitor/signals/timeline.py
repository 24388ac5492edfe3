"""Count a stream's events, and remember enough of their times to date an onset."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats, Ints

TICK = 64
REACH = 16
_NO_TIMES = np.empty(0)


class Timeline(Struct, dict=True):
    """Holds the time of every 64th event, thinning with age: a tick that 2^k divides is kept for 16 x 2^k ticks."""

    count: int = 0
    last: float | None = None
    ticks: dict[int, float] = {}

    @cached_property
    def _fresh(self) -> tuple[int, Floats]:
        """The first tick of the last `extend`, and the times from it on. They are not stored."""
        return 0, _NO_TIMES

    def extend(self, time: Floats) -> None:
        """All these times stay on hand until `thin`, which must come before the next `extend`."""
        if not len(time):
            return
        self._fresh = -(-self.count // TICK), time[-self.count % TICK :: TICK]
        self.count += len(time)
        self.last = None if math.isnan(time[-1]) else float(time[-1])

    def thin(self) -> None:
        first, times = self._fresh
        del self._fresh
        if len(times):
            ticks = np.concatenate([np.fromiter(self.ticks, np.int64), np.arange(first, first + len(times))])
            times = np.concatenate([np.fromiter(self.ticks.values(), np.float64), times])
            kept = _is_kept(ticks, (self.count - 1) // TICK) & ~np.isnan(times)
            self.ticks = dict(zip(ticks[kept].tolist(), times[kept].tolist(), strict=True))

    def near(self, event: int, seen_from: int) -> float | None:
        """The time at or before an event, by the ticks that were held when a later one came."""
        tick, now = (event - 1) // TICK, (seen_from - 1) // TICK
        while not _is_kept(tick, now):
            tick &= tick - 1
        first, times = self._fresh
        if first <= tick < first + len(times) and not math.isnan(time := times.item(tick - first)):
            return time
        return self.ticks.get(tick)


def _is_kept(tick: int | Ints, now: int) -> Any:
    return (tick == 0) | (now - tick <= REACH * (tick & -tick))


def rfc3339(time: float | None) -> str | None:
    if time is None or not math.isfinite(time):
        return None
    return f"{np.datetime64(math.floor(time), 's')}Z"
