"""How far a model's labels have come. Those that are missing since may be in the next export, or behind an outage."""

import math

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats
from aucwatch.config.model import Labels

SETTLES_AFTER = 2.0
"""A backfill is taken to be whole once none of it has come for so many seconds."""
_LABELS_BY_CHANCE = 20
"""A silence in which so many labels would usually have come is no chance."""
_OUTLASTS = 3


class Feed(Struct, frozen=True):
    """It leaves out ignored labels and corrections, which often come by a quicker way."""

    count: int = 0
    first: float = math.inf
    """The time of the earliest prediction that has a label."""
    latest: float = -math.inf
    """By the labels' own times."""
    arrived: float = -math.inf
    earlier: float = -math.inf
    """The latest before this export. An export may come in parts, and in any order."""
    whole_at: float = -math.inf

    def after(self, scored: Floats, times: Floats, rules: Labels, now: float) -> "Feed":
        """With labels that arrive now: their predictions' times, and their own."""
        if (latest := float(np.fmax.reduce(times, initial=-math.inf))) == -math.inf:
            return self
        first, earlier, whole_at = float(np.fmin.reduce(scored, initial=self.first)), self.earlier, self.whole_at
        if now >= whole_at:  # It gets a twentieth of the silence before it, so a steady feed is not held up.
            earlier, whole_at = self.latest, now + min(rules.grace, (now - self.arrived) / 20)
        return Feed(self.count + len(times), first, max(self.latest, latest), now, earlier, whole_at)

    def labelled_until(self, rules: Labels, now: float, whole: bool = False) -> float:
        """No learned wait ends later than this: a little after the latest label, or the latest `whole` export.

        A silence that far outlasts the feed shows that it has ended. Then the predictions from before its end mature.
        """
        if "wait" not in rules.auto or rules.release == "on_label" or self.first > self.latest:
            return math.inf
        lasted = self.latest - self.first
        has_ended = now - _OUTLASTS * lasted >= self.arrived > -math.inf
        # The first export is a backfill, and somebody is waiting to see its figures.
        is_whole = now >= self.whole_at or (self.earlier == -math.inf and now >= self.arrived + SETTLES_AFTER)
        latest = self.earlier if whole and not is_whole else self.latest
        return latest + max(rules.wait / 10, _LABELS_BY_CHANCE * lasted / self.count) + rules.wait * has_ended

    def set_back(self, now: float) -> "Feed":
        return Feed(self.count, min(self.first, now), min(self.latest, now), now) if self.arrived > now else self
