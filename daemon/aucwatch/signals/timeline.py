"""Count a stream's events, and remember enough of their times to date an onset."""

import math

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats

TICK = 64
REACH = 16


class Timeline(Struct):
    """Holds the time of every 64th event, thinning with age: a tick that 2^k divides is kept for 16 x 2^k ticks."""

    count: int = 0
    last: float | None = None
    ticks: dict[int, float] = {}

    def extend(self, time: Floats) -> None:
        """Times stay on hand until `thin`."""
        if not len(time):
            return
        times = time[-self.count % TICK :: TICK].tolist()
        self.ticks.update((tick, at) for tick, at in enumerate(times, -(-self.count // TICK)) if not math.isnan(at))
        self.count += len(time)
        self.last = None if math.isnan(time[-1]) else float(time[-1])

    def thin(self) -> None:
        now = (self.count - 1) // TICK
        if len(self.ticks) > REACH:
            self.ticks = {tick: at for tick, at in self.ticks.items() if _is_kept(tick, now)}

    def near(self, event: int, seen_from: int) -> float | None:
        """The time at or before an event, by the ticks that were held when a later one came."""
        tick, now = (event - 1) // TICK, (seen_from - 1) // TICK
        while not _is_kept(tick, now):
            tick &= tick - 1
        return self.ticks.get(tick)


def _is_kept(tick: int, now: int) -> bool:
    return not tick or now - tick <= REACH * (tick & -tick)


def rfc3339(time: float | None) -> str | None:
    if time is None or math.isnan(time):
        return None
    return f"{np.datetime64(math.floor(time), 's')}Z"
