"""Lowering a threshold through a table, one slice of rows at a time.

Slices keep temporary arrays in the processor's cache, and their memory independent of the table's size. Totals only
ever grow from the top score down: taking them from a grand total instead would let one huge weight swamp the rest.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aucsketch.arrays import Floats
from aucsketch.table import ScoreTable

# Also short enough that BLAS keeps a dot product on the calling thread.
SLICE_ROWS = 10_000


class Stretch(NamedTuple):
    """Some rows of a table, in ascending order of score like the table."""

    rows: slice
    positive: Floats
    negative: Floats
    true_positive: Floats
    """The weight of the positives at or above each row's score."""
    false_positive: Floats


def slices(table: ScoreTable) -> Iterator[slice]:
    """Cover the table, highest scores first."""
    for stop in range(len(table.score), 0, -SLICE_ROWS):
        yield slice(max(stop - SLICE_ROWS, 0), stop)


def sweep(table: ScoreTable) -> Iterator[Stretch]:
    above = 0j
    for rows in slices(table):
        positive, negative = table.positive[rows], table.negative[rows]
        # A running sum waits on each addition in turn, so a complex one does both classes in the time of one.
        both = np.empty(len(positive), np.complex128)
        both.real, both.imag = positive, negative
        downwards = both[::-1]
        downwards[0] += above
        np.add.accumulate(downwards, out=downwards)
        above = both[0]
        yield Stretch(rows, positive, negative, both.real.copy(), both.imag.copy())
