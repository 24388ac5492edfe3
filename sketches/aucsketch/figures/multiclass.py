"""The averaged AUCs of a model that scores several classes."""

import numpy as np

from aucsketch.figures.placement import weight_below
from aucsketch.pairs import Pairs


def multiclass_figures(pairs: Pairs, classes: int) -> dict[str, float]:
    """One sort for each class, O(classes n log n), with working memory for one column of scores.

    Each pair is a positive for its own class and a negative for every other, which is what `positives` and `negatives`
    count and `auc_micro` ranks. The means over classes leave out those that the window lacks.
    """
    count = len(pairs)
    label = pairs.label.astype(np.intp)
    weight = np.ones(count) if pairs.weight is None else pairs.weight
    size = np.bincount(label, weight, classes)
    present = np.flatnonzero(size)
    found: dict[str, float] = {
        "positives": count,
        "negatives": count * (classes - 1),
        "missing_classes": classes - len(present),
    }
    if not count or classes < 2:
        return found

    # Scores are negated, so that the weight below a score is the weight that outranks it.
    own = -pairs.score[np.arange(count), label]
    order = own.argsort()
    own, own_weight = own[order], weight[order]
    micro_won = 0.0
    against_rest, against_each = [], []
    for index in range(classes):
        column = -pairs.score[:, index]
        order = column.argsort()
        inside = label[order] == index
        members, rest = order[inside], order[~inside]
        rest_score, rest_weight = column[rest], weight[rest]
        micro_won += float((rest_weight * weight_below(rest_score, own, own_weight)).sum())
        if len(members) and len(rest):
            outranked = rest_weight * weight_below(rest_score, column[members], weight[members])
            rivals = present[present != index]
            won = np.bincount(label[rest], outranked, classes)[rivals]
            against_rest.append(won.sum() / (size[index] * size[rivals].sum()))
            against_each.append((won / (size[index] * size[rivals])).mean())

    areas = {"auc_micro": micro_won / (size.sum() ** 2 * (classes - 1))}
    if against_rest:
        areas["auc"] = np.mean(against_rest)
        areas["auc_weighted"] = np.average(against_rest, weights=size[present])
        areas["auc_ovo"] = np.mean(against_each)
    found |= {key: min(float(area), 1.0) for key, area in areas.items()}
    if "auc" in found:
        found["gini"] = 2 * found["auc"] - 1
    return found
