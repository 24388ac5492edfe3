"""What the simulated models share."""

from typing import Any

import numpy as np

from aucsketch.arrays import Flags, Floats
from aucwatch.config.model import Labels

Event = dict[str, Any]
NO_GRACE = Labels(grace=0)
"""A label that finds no prediction is counted only after the longest grace of any model."""


def scores(positive: Flags, rate: float, gap: float, noise: Floats, left: Floats | float = 1.0) -> list[float]:
    """Probabilities, calibrated for classes that lie `gap` standard deviations apart. Only `left` of that remains."""
    evidence = noise + gap * left * (positive - 0.5)
    found: list[float] = (1 / (1 + (1 - rate) / rate * np.exp(-gap * evidence))).round(4).tolist()
    return found
