"""The paired DeLong test of a challenger against the champion."""

import math

import numpy as np

from aucsketch.arrays import Floats, Ints, Keys
from aucsketch.figures.binary import binary_figures
from aucsketch.figures.catalogue import FIGURES
from aucsketch.figures.delong import Z
from aucsketch.figures.options import Options
from aucsketch.figures.placement import placements
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable

CHAMPION_FIGURES = frozenset(key for key in FIGURES if key.startswith(("champion_", "challenger_")))
"""The keys that `champion_figures` can give."""

_AT_ALERT_RATE = ("recall_at_alert_rate", "precision_at_alert_rate")
_ROUNDING = 1e-12
"""Placements this close differ only by the order in which weights were added. A test on that would be noise."""


def champion_figures(challenger: Pairs, champion: Pairs, options: Options | None = None) -> dict[str, float]:
    """Challenger minus champion, on the ids that both hold with the same label, at the challenger's weights.

    An id that a window holds twice counts once, by its latest pair. With `options`, it adds each side's recall and
    precision at the alert rate. O(n log n).
    """
    ours, theirs = shared_rows(challenger, champion)
    found: dict[str, float] = {"champion_shared_ids": len(ours)}
    label = challenger.label[ours]
    if label.all() or not label.any():
        return found
    weight = np.ones(len(ours)) if challenger.weight is None else challenger.weight[ours]
    if options is not None:
        for name, score in (("challenger", challenger.score[ours]), ("champion", champion.score[theirs])):
            table = ScoreTable.from_pairs(score, label, None if challenger.weight is None else weight)
            figures = binary_figures(table, options, _AT_ALERT_RATE)
            found |= {f"{name}_{key}": figures[key] for key in _AT_ALERT_RATE}
    gain = placements(challenger.score[ours], label, weight) - placements(champion.score[theirs], label, weight)
    gain[np.abs(gain) < _ROUNDING] = 0
    found["champion_auc_difference"] = difference = float(np.average(gain[label], weights=weight[label]))
    if not 1 < label.sum() < len(label) - 1:
        return found
    deviation = gain - difference
    if np.abs(deviation).max() >= _ROUNDING:
        variance = sum(_variance_share(deviation[side], weight[side]) for side in (label, ~label))
        if variance:
            found["champion_p_value"] = math.erfc(abs(difference) / math.sqrt(2 * variance))
            margin = Z * math.sqrt(variance)
            found["champion_difference_lower"] = max(difference - margin, -1.0)
            found["champion_difference_upper"] = min(difference + margin, 1.0)
    elif not difference:
        found["champion_p_value"] = 1.0
    return found


def _latest_rows(pairs: Pairs) -> tuple[Keys, Ints]:
    """The distinct ids, ascending, and the last row of each."""
    if pairs.key is None or not len(pairs):
        return np.empty(0, np.uint64), np.empty(0, np.int64)
    order = pairs.key.argsort()
    keys = pairs.key[order]
    # Comparing the first key with 0 drops the pairs that have no id.
    starts = np.flatnonzero(np.diff(keys, prepend=np.uint64(0)))
    return keys[starts], np.maximum.reduceat(order, starts)


def shared_rows(challenger: Pairs, champion: Pairs) -> tuple[Ints, Ints]:
    """The latest row, on each side, of each id that both hold with the same label."""
    (our_keys, ours), (their_keys, theirs) = _latest_rows(challenger), _latest_rows(champion)
    _, in_ours, in_theirs = np.intersect1d(our_keys, their_keys, assume_unique=True, return_indices=True)
    ours, theirs = ours[in_ours], theirs[in_theirs]
    agreed = challenger.label[ours] == champion.label[theirs]
    return ours[agreed], theirs[agreed]


def _variance_share(deviation: Floats, weight: Floats) -> float:
    return float(np.square(weight / weight.sum() * deviation).sum()) * len(weight) / (len(weight) - 1)
