"""How much traffic a reference or a baseline is learned from."""

import math

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats


class Goal(Struct, frozen=True):
    """Learning ends with the first pair that meets all of these. The default is `auto`."""

    pairs: int = 50_000
    per_class: int = 500
    seconds: float = 0.0
    min_drop: float | None = None
    """When set, a reference ends before any larger fall in its own span, and a quiet stream gets drafts of it."""


def elapsed_since(first: float | None, so_far: float, time: Floats) -> tuple[float | None, Floats]:
    """The first known time, and for each row how far the latest time up to it lies past that."""
    if first is None and len(known := time[~np.isnan(time)]):
        first = float(known[0])
    return first, np.maximum.accumulate(np.fmax(time - (math.nan if first is None else first), so_far))
