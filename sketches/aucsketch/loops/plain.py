"""The loops in NumPy."""

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints, Keys

STRIP = 8192

Three = tuple[float, float, float]


def cells(values: Floats | Keys, edges: Floats | Keys) -> NDArray[np.uint8]:
    """For each value, how many of the ascending edges (255 at most) it has reached. NaN reaches none."""
    # Comparing with every edge takes half the time of a binary search, whose branches mispredict.
    cell, column = np.empty(len(values), np.uint8), edges[:, None]
    for start in range(0, len(values), STRIP):
        strip = slice(start, start + STRIP)
        np.add.reduce((values[strip] >= column).view(np.uint8), axis=0, dtype=np.uint8, out=cell[strip])
    return cell


def count_cells(counts: Ints, edges: Floats, label: Flags, score: Floats, sign: int) -> None:
    """Add `sign` for each pair to `counts`, which has a row for each class and a column for each cell."""
    counts += sign * np.bincount(cells(score, edges) + label * counts.shape[1], minlength=counts.size).reshape(2, -1)


def compare_cells(counts: Ints) -> tuple[int, int, int]:
    """Of all comparisons of a positive with a negative: those that it wins by its cell, those in one cell, and all."""
    negative, positive = counts
    upto = negative.cumsum()
    return int(positive.dot(upto - negative)), int(positive.dot(negative)), int(positive.sum() * upto[-1])


def block_summaries(
    cell: NDArray[np.uint8], ranks: NDArray[np.uint16], block: int, bins: int, top: int
) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    """`ranks` gives each cell a rank below `top`, and `cell` holds whole blocks.

    For each block: its count in each bin of ranks, and the sums of its ranks and of their distances from the middle.
    """
    rank = ranks.astype(np.int64).take(cell).reshape(-1, block)
    place = rank // (top // bins) + bins * np.arange(len(rank))[:, None]
    counts = np.bincount(place.ravel(), minlength=bins * len(rank)).reshape(-1, bins)
    sums = np.empty((len(rank), 2), np.uint16)
    sums[:, 0], sums[:, 1] = rank.sum(axis=1), abs(rank - top // 2).sum(axis=1)
    return counts.astype(np.uint8), sums


def block_aucs(score: Floats, label: Flags, per_class: int, latest: int) -> tuple[Floats, Ints]:
    """Cut pairs into blocks, each closed by the pair that gives both classes `per_class`. At least one must close.

    Returns each block's AUC, over the `latest` of its commoner class; and the rows where blocks start and stop.
    """
    bounds, closers = _bounds(label, per_class)
    return _aucs(score, label, bounds, closers, per_class, latest), bounds


def _bounds(label: Flags, per_class: int) -> tuple[Ints, Ints]:
    """Where blocks start and stop, and for each the rows of the pairs of the class that closed it."""
    rows = len(label)
    beyond = np.full(per_class, rows)
    by_class = np.concatenate([label.nonzero()[0], beyond, (~label).nonzero()[0], beyond])
    # For a block that starts at each row: where its first positive and its first negative stand in `by_class`.
    up = np.zeros(rows + 1, np.int64)
    np.cumsum(label, out=up[1:])
    first_down = int(up[-1]) + per_class
    down = np.arange(first_down, first_down + rows + 1) - up
    last = by_class[per_class - 1 :] + 1
    stop_of = np.maximum(last.take(up), last.take(down)).data

    chain, stop = [], 0
    while stop <= rows:
        chain.append(stop)
        stop = stop_of[stop]
    bounds = np.array(chain)
    first = np.where(label[bounds[1:] - 1], up[bounds[:-1]], down[bounds[:-1]])
    return bounds, by_class[first + np.arange(per_class)[:, None]]


def _aucs(score: Floats, label: Flags, bounds: Ints, closers: Ints, per_class: int, latest: int) -> Floats:
    """Compare every pair of a block with its closers. Among themselves, their wins and losses cancel."""
    sizes = bounds[1:] - bounds[:-1]
    closing, score = score[closers].repeat(sizes, axis=1), score[: bounds[-1]]
    margin = ((closing > score).view(np.int8) - (closing < score).view(np.int8)).sum(axis=0, dtype=np.int8)
    for block in (sizes > latest + per_class).nonzero()[0]:
        start, stop = bounds[block], bounds[block + 1]
        common = start + (label[start:stop] != label[stop - 1]).nonzero()[0]
        margin[common[:-latest]] = 0
    lead = np.add.reduceat(margin, bounds[:-1], dtype=np.int64)
    comparisons = per_class * np.minimum(sizes - per_class, latest)
    auc: Floats = (comparisons + np.where(label[bounds[1:] - 1], lead, -lead)) / (2 * comparisons)
    return auc


def bet(
    auc: Floats,
    deposits: Floats,
    divisors: Floats,
    bets: tuple[Three, Three],
    capital: Three,
    streaks: Three,
    clearing: tuple[float, float],
    recovery: float,
) -> tuple[int, Three, Three, tuple[int, int, int], float]:
    """The bets of `sequential`. Takes blocks until the mean capital or the recovery reaches 1, or none is left.

    Gives the blocks taken, the capital, the streaks, the blocks taken when each streak last began anew (0 if it did
    not), and the recovery. `clearing` is the AUC over which the recovery gains, and its gain per unit of AUC.
    """
    money, streak, began, (pivot, rate), taken = list(capital), list(streaks), [0, 0, 0], clearing, 0
    for block, deposit, divisor in zip(auc.tolist(), deposits.tolist(), divisors.tolist(), strict=True):
        taken += 1
        for which, (floor, stake) in enumerate(zip(*bets, strict=True)):
            factor = (1 + stake * (floor - block)) ** (1 / divisor)
            money[which] = (money[which] + deposit) * factor
            streak[which] *= factor
            if streak[which] <= 1:
                streak[which], began[which] = 1.0, taken
        recovery = max(recovery + rate * (block - pivot) / divisor, 0.0)
        if money[0] + money[1] + money[2] >= 3 or recovery >= 1:
            break
    return (
        taken,
        (money[0], money[1], money[2]),
        (streak[0], streak[1], streak[2]),
        (began[0], began[1], began[2]),
        recovery,
    )
