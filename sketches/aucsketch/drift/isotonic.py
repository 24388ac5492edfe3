"""Isotonic regression of the label on the score, as runs of rows that share one rate."""

import numpy as np

from aucsketch.arrays import Floats, Ints

PASSES = 12


def isotonic_runs(positive: Floats, total: Floats, most: int) -> Ints:
    """The first row of each run. Rates rise from run to run, and the likest neighbours merge until `most` are left."""
    start = np.arange(len(total))
    # Each pass pools all adjacent violators at once and about halves the rows. The stack finishes in linear time.
    for _ in range(PASSES):
        rate = positive / total
        rises = np.flatnonzero(np.concatenate([[True], rate[1:] > rate[:-1]]))
        start, positive, total = start[rises], np.add.reduceat(positive, rises), np.add.reduceat(total, rises)
    stack: list[tuple[int, float, float]] = []
    for first, up, weight in zip(start.tolist(), positive.tolist(), total.tolist(), strict=True):
        while stack and stack[-1][1] / stack[-1][2] >= up / weight:
            first, earlier_up, earlier_weight = stack.pop()
            up, weight = up + earlier_up, weight + earlier_weight
        stack.append((first, up, weight))
    start, positive, total = (np.array(column) for column in zip(*stack, strict=True))

    while (excess := len(start) - most) > 0:
        # What a merge adds to the squared error. Of every second boundary, many can go at once without touching.
        cost = np.diff(positive / total) ** 2 / (1 / total[1:] + 1 / total[:-1])
        dropped = 2 * cost[::2].argsort(kind="stable")[: excess // 4] if excess > 4 * most else cost.argmin()
        kept = np.delete(np.arange(len(start)), dropped + 1)
        start, positive, total = start[kept], np.add.reduceat(positive, kept), np.add.reduceat(total, kept)
    return start
