"""Placing single scores among others, for the figures that need pairs and not just a table."""

import numpy as np

from aucsketch.arrays import Floats


def weight_below(scores: Floats, among: Floats, weights: Floats) -> Floats:
    """For each score, the weight of `among` that lies below it, ties counting half.

    `among` must ascend. The search is several times faster when `scores` ascend too.
    """
    running = np.concatenate([[0.0], weights.cumsum()])
    below: Floats = running[among.searchsorted(scores, "left")] + running[among.searchsorted(scores, "right")]
    return below / 2
