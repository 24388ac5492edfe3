"""Placing single scores among others, for the figures that need pairs and not just a table.

A pair's placement is the share of the other class that it is rightly ranked against, ties counting half. The mean
placement of either class is the AUC.
"""

from collections.abc import Iterator

import numpy as np

from aucsketch.arrays import Codes, Flags, Floats, Ints
from aucsketch.pairs import Pairs


def weight_below(scores: Floats, among: Floats, weights: Floats) -> Floats:
    """For each score, the weight of `among` that lies below it, ties counting half.

    `among` must ascend. The search is several times faster when `scores` ascend too.
    """
    running = np.concatenate([[0.0], weights.cumsum()])
    below: Floats = running.take(at := among.searchsorted(scores))
    tied = np.flatnonzero(np.append(among, np.nan).take(at) == scores)
    below[tied] = (below[tied] + running[among.searchsorted(scores[tied], "right")]) / 2
    return below


def placements(score: Floats, label: Flags, weight: Floats | None = None, group: Codes | None = None) -> Floats:
    """Each pair's placement within its group, or NaN if the group lacks the other class. O(n log n).

    >>> placements(np.array([0.9, 0.6, 0.2, 0.3]), np.array([True, False, False, True])).tolist()
    [1.0, 0.5, 1.0, 0.5]
    """
    if not len(score):
        return np.empty(0)
    order = score.argsort()
    opens_group = np.zeros(len(score), np.bool_)
    if group is not None:
        order = order[group[order].argsort(kind="stable")]
        opens_group = _differs(group[order])
    opens_group[0] = True
    opens_tie = opens_group | _differs(score[order])
    tie, opens_group, label = opens_tie.cumsum() - 1, opens_group[opens_tie], label[order]
    firsts, group_of_tie = np.flatnonzero(opens_group), opens_group.cumsum() - 1

    def share_below(side: Flags) -> Floats:
        tied = np.bincount(tie, side if weight is None else weight[order] * side)
        below = tied.cumsum() - tied
        below += tied / 2 - below[firsts][group_of_tie]
        total = np.add.reduceat(tied, firsts)[group_of_tie]
        share: Floats = (below / np.where(total > 0, total, np.nan)).clip(0, 1)[tie]
        return share

    placed = np.empty(len(score))
    placed[order] = np.where(label, share_below(~label), 1 - share_below(label))
    return placed


def one_against_rest(pairs: Pairs) -> Iterator[tuple[Floats, Flags]]:
    """The scores and labels of binary pairs; of multiclass pairs, those of each class that they hold."""
    if pairs.score.ndim == 1:
        yield pairs.score, pairs.label
    else:
        for index in np.unique(pairs.label).tolist():
            yield pairs.score[:, index], pairs.label == index


def own_placements(pairs: Pairs, group: Codes | None = None) -> Floats:
    """As `placements`. A multiclass pair is placed as a positive of its own class."""
    if pairs.score.ndim == 1:
        return placements(pairs.score, pairs.label, pairs.weight, group)
    placed = np.empty(len(pairs))
    for score, label in one_against_rest(pairs):
        placed[label] = placements(score, label, pairs.weight, group)[label]
    return placed


def worst_first(pairs: Pairs, group: Codes | None = None) -> Ints:
    """The rows of the positives, lowest placement first, and then those of the negatives likewise."""
    placed = own_placements(pairs, group)
    if pairs.score.ndim > 1:
        return np.lexsort((pairs.score[np.arange(len(pairs)), pairs.label], placed))
    # Positives with no negative between them are placed alike, and the score then tells which is worse.
    return np.lexsort((np.where(pairs.label, pairs.score, -pairs.score), placed, ~pairs.label))


def pooled_auc(pairs: Pairs, scale: Codes | None) -> float | None:
    """Only pairs of one scale are compared, and every comparison counts alike. Multiclass: the mean over classes."""
    codes = np.zeros(len(pairs), np.intp) if scale is None else scale
    weight, aucs = np.ones(len(pairs)) if pairs.weight is None else pairs.weight, []
    for score, label in one_against_rest(pairs):
        comparisons = weight * label * np.bincount(codes, weight * ~label)[codes]
        if (ranked := comparisons > 0).any():
            aucs.append(np.average(placements(score, label, pairs.weight, scale)[ranked], weights=comparisons[ranked]))
    return float(np.mean(aucs)) if aucs else None


def grouped_auc(pairs: Pairs) -> float | None:
    """The mean AUC of the groups that hold both classes, each weighted by its number of pairs. O(n log n).

    For multiclass pairs, it is the mean of that over the classes.

    >>> score, label = np.array([0.9, 0.8, 0.2, 0.1]), np.array([False, True, False, True])
    >>> grouped_auc(Pairs(score, label, np.zeros(4), group=np.array([7, 7, 3, 3], np.uint64)))
    0.0
    """
    if pairs.group is None:
        return None
    grouped = pairs.group != 0
    group, pairs = np.unique(pairs.group[grouped], return_inverse=True)[1], pairs[grouped]
    sizes, means = np.bincount(group), []
    for score, label in one_against_rest(pairs):
        placed = placements(score, label, pairs.weight, group)[label]
        weight = np.ones(len(placed)) if pairs.weight is None else pairs.weight[label]
        won, total = (np.bincount(group[label], each, len(sizes)) for each in (placed * weight, weight))
        if (ranked := (total > 0) & ~np.isnan(won)).any():
            means.append(np.average(won[ranked] / total[ranked], weights=sizes[ranked]))
    return float(np.mean(means)) if means else None


def grouped_figures(pairs: Pairs) -> dict[str, float]:
    return {} if (found := grouped_auc(pairs)) is None else {"grouped_auc": found}


def _differs(values: Floats | Codes) -> Flags:
    """From the value before."""
    differs = np.ones(len(values), np.bool_)
    differs[1:] = values[1:] != values[:-1]
    return differs
