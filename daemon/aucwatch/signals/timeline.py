"""Count a stream's events, and remember enough of their times to date an onset."""

import math

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats, Ints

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


class Positions(Struct, frozen=True):
    """A number for each of a stream's events. The last 16 are kept, then 8 of every 16 before, and so on."""

    count: int = 0
    packed: bytes = b""

    def extended(self, numbers: Ints) -> "Positions":
        wanted = _kept_events(self.count + len(numbers))
        old = np.frombuffer(self.packed, np.int64)[_kept_events(self.count).searchsorted(wanted[wanted < self.count])]
        new = numbers[wanted[len(old) :] - self.count].astype(np.int64)
        return Positions(self.count + len(numbers), old.tobytes() + new.tobytes())

    def count_since(self, number: int) -> int:
        """How many events are known to have this number or a higher one."""
        at = int(np.frombuffer(self.packed, np.int64).searchsorted(number))
        return self.count - int(np.append(_kept_events(self.count), self.count)[at])


def _kept_events(count: int) -> Ints:
    shifts = np.arange(max(count.bit_length() - 3, 1))[:, None]
    events = np.unique((((count - 1) >> shifts) - np.arange(REACH)) << shifts)
    return events[events >= 0]


def _is_kept(tick: int, now: int) -> bool:
    return not tick or now - tick <= REACH * (tick & -tick)


def rfc3339(time: float | None) -> str | None:
    if time is None or not math.isfinite(time):
        return None
    return f"{np.datetime64(math.floor(time), 's')}Z"
