"""How a learned reference goes on growing, and the floors that `sequential` then defends.

A reference that stays as it is must allow for its whole error for ever. One that grows corrects its error, so its
floor can lie closer. `first` is the fit of the first pairs. It never changes, and every bound here rests on it alone,
so no later traffic, however slowly it slides, can move one.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from aucsketch.drift.fit import Fit
from aucsketch.loops.plain import Three

STANDARD_ERRORS = 1.5
BLOCKS_FOR_CLOSE_FLOOR = 800
"""With fewer, a reference's error is so large that it would raise false alarms before growth corrected it."""
TOO_GOOD = 3.0
"""Blocks that are this many standard errors over the reference are of a better model, and must not raise its floor."""


class Bets(NamedTuple):
    """Against a small, a middling and a large drop."""

    floors: Three
    stakes: Three


def grow(first: Fit, grown: Fit, blocks: int, mean: float, dependence: float | None) -> Fit:
    """With more blocks of that mean. It never goes under the lower 99% bound of the first pairs."""
    error = math.sqrt((dependence or first.dependence) * first.variance * (1 / blocks + 1 / grown.blocks))
    if mean - grown.mean > TOO_GOOD * error:
        return grown
    together = grown.mean + (mean - grown.mean) * blocks / (grown.blocks + blocks)
    return replace(grown, blocks=grown.blocks + blocks, mean=max(together, first.floor(0.0, dependence)))


def floor_of(first: Fit, grown: Fit | None, min_drop: float, dependence: float | None = None) -> float:
    """Never under the floor that the first pairs would set alone, nor within an eighth of `min_drop` of their mean."""
    lowest = first.floor(min_drop, dependence)
    if grown is None:
        return lowest
    if grown.blocks < BLOCKS_FOR_CLOSE_FLOOR:
        close = grown.floor(min_drop, dependence)
    else:
        close = min(grown.less(STANDARD_ERRORS, dependence), grown.centre - min_drop / 4)
    return max(min(close, first.centre - min_drop / 8), lowest)


@lru_cache(maxsize=1024)
def bets_of(first: Fit, grown: Fit | None, min_drop: float, dependence: float | None) -> Bets:
    """The largest bet keeps the lowest floor. On a closer one it would gain little, and make most false alarms."""
    close, lowest = floor_of(first, grown, min_drop, dependence), first.floor(min_drop, dependence)
    small, middling, _ = first.stakes(min_drop, close)
    return Bets((close, close, lowest), (small, middling, first.stakes(min_drop, lowest)[2]))
