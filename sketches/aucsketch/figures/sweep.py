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
    # A running sum waits on each addition in turn, and one of integers waits less.
    small_counts = not table.weighted and max(table.positives, table.negatives) < 2**31
    kind = np.int32 if small_counts else np.float64
    true = false = np.zeros(1)
    for rows in slices(table):
        positive, negative = table.positive[rows], table.negative[rows]
        true, false = _from_the_top(positive, true[0], kind), _from_the_top(negative, false[0], kind)
        yield Stretch(rows, positive, negative, true, false)


def _from_the_top(weight: Floats, above: float, kind: type[np.int32 | np.float64]) -> Floats:
    # Conversions are several times quicker forwards, so only the sum runs backwards.
    running = weight.astype(kind)
    running[-1] += kind(above)
    np.add.accumulate(downwards := running[::-1], dtype=kind, out=downwards)
    return running.astype(np.float64, copy=False)
