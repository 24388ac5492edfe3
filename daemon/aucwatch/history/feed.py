"""How far a model's labels have come. Those that are missing since may be in the next export, or behind an outage."""

import math

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats

SETTLES_AFTER = 2.0
"""A backfill is taken to be whole once none of it has come for so many seconds."""
_LABELS_BY_CHANCE = 20
"""A silence in which so many labels would usually have come is no chance."""


class Feed(Struct, frozen=True):
    """It leaves out ignored labels and corrections, which often come by a quicker way."""

    count: int = 0
    first: float = math.inf
    latest: float = -math.inf
    """Both by the labels' own times."""
    arrived: float = -math.inf
    earlier: float = -math.inf
    """The latest before this export. An export may come in parts, and in any order."""
    whole_at: float = -math.inf

    def after(self, times: Floats, grace: float, now: float) -> "Feed":
        """With labels of these times, which arrive now."""
        if (latest := float(np.fmax.reduce(times, initial=-math.inf))) == -math.inf:
            return self
        first, earlier, whole_at = float(np.fmin.reduce(times, initial=self.first)), self.earlier, self.whole_at
        if now >= whole_at:  # It gets half of the silence before it, so a steady feed is not held up.
            earlier, whole_at = self.latest, now + min(grace, (now - self.arrived) / 2)
        return Feed(self.count + len(times), first, max(self.latest, latest), now, earlier, whole_at)

    def reaches(self, wait: float, now: float, whole: bool) -> float:
        """A little after the latest label, or the latest of a `whole` export."""
        # The first export is a backfill, and somebody is waiting to see its figures.
        is_whole = now >= self.whole_at or (self.earlier == -math.inf and now >= self.arrived + SETTLES_AFTER)
        by_chance = _LABELS_BY_CHANCE * (self.latest - self.first) / self.count
        return (self.earlier if whole and not is_whole else self.latest) + max(wait / 10, by_chance)

    def set_back(self, now: float) -> "Feed":
        return Feed(self.count, min(self.first, now), min(self.latest, now), now) if self.arrived > now else self
