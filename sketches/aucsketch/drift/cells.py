"""Sort values into the cells between a few edges."""

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Floats, Keys

STRIP = 8192


def cells(values: Floats | Keys, edges: Floats | Keys) -> NDArray[np.uint8]:
    """For each value, how many of the edges (255 at most) it has reached. NaN reaches none."""
    # Comparing with every edge takes half the time of a binary search, whose branches mispredict.
    cell, column = np.empty(len(values), np.uint8), edges[:, None]
    for start in range(0, len(values), STRIP):
        strip = slice(start, start + STRIP)
        np.add.reduce((values[strip] >= column).view(np.uint8), axis=0, dtype=np.uint8, out=cell[strip])
    return cell
