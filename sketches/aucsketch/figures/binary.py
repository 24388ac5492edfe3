"""All the figures that follow from one score table."""

from collections.abc import Collection
from functools import lru_cache

from aucsketch.figures.catalogue import FIGURES
from aucsketch.figures.delong import Area
from aucsketch.figures.hull import HMeasure
from aucsketch.figures.options import Options
from aucsketch.figures.probability import calibration_ratio, holds_probabilities, probability_figures
from aucsketch.figures.ranking import AtAlertRate, AveragePrecision, LargestGap, PartialArea, TopDecile
from aucsketch.figures.sweep import sweep
from aucsketch.table import ScoreTable

try:
    import aucsketch.figures._counts as _counts

    COMPILED = True
except ImportError:
    COMPILED = False

_ALL = frozenset(FIGURES)
_ALWAYS = frozenset({"positives", "negatives"})
_OF_PROBABILITIES = frozenset({"brier", "log_loss", "calibration_error", "calibration_ratio"})
_AT_THRESHOLD = frozenset({"tpr", "fpr", "precision"})
_H_MEASURE = frozenset({"h_measure"})
_INTERVAL = frozenset({"auc_stderr", "auc_lower", "auc_upper"})


def binary_figures(table: ScoreTable, options: Options, wanted: Collection[str] | None = None) -> dict[str, float]:
    """The wanted figures (None: all) that are defined, and always `positives` and `negatives`. O(rows).

    >>> import numpy as np
    >>> table = ScoreTable.from_pairs(np.array([0.25, 0.25, 0.5]), np.array([True, False, False]))
    >>> binary_figures(table, Options(), ["auc", "auc_stderr"])
    {'positives': 1, 'negatives': 2, 'auc': 0.25}
    """
    keys = _ALL if wanted is None else frozenset(wanted)
    positive, negative = table.class_weights()
    compiled = COMPILED and not table.weighted and positive * negative < 2**52
    found: dict[str, float] = {"positives": table.positives, "negatives": table.negatives}
    if positive or negative:
        found["prevalence"] = positive / (positive + negative)
    if positive and negative:
        if compiled:
            found |= _counts.rank_figures(table, options)
        if left := keys & _H_MEASURE if compiled else keys:
            found |= _rank_figures(table, options, positive, negative, left)
    if not keys.isdisjoint(_OF_PROBABILITIES) and holds_probabilities(table, options):
        if compiled and options.scorecard is None:
            found |= _counts.probability_figures(table, options.flipped)
        else:
            found |= probability_figures(table, options, positive + negative, "log_loss" in keys)
        if positive and "calibration_ratio" in keys:
            found["calibration_ratio"] = calibration_ratio(table, options, positive)
    if options.threshold is not None and not keys.isdisjoint(_AT_THRESHOLD):
        found |= _threshold_figures(table, options.threshold, options.flipped, positive, negative)
    for key in found.keys() & _unwanted(keys):
        del found[key]
    return found


@lru_cache
def _unwanted(keys: frozenset[str]) -> frozenset[str]:
    return _ALL - keys - _ALWAYS


def auc_and_variance(table: ScoreTable) -> tuple[float, float] | None:
    """The AUC and DeLong's variance, which is 0 for a perfect or an all-tied table. None without two of each class."""
    if not table.positives or not table.negatives:
        return None
    area = Area(table, *table.class_weights(), spread=True)
    for stretch in sweep(table):
        area.add(stretch)
    variance = area.variance
    return None if variance is None else (area.auc, variance)


def _rank_figures(
    table: ScoreTable, options: Options, positive: float, negative: float, keys: frozenset[str]
) -> dict[str, float]:
    sums: list[Area | AveragePrecision | LargestGap | PartialArea | TopDecile | AtAlertRate | HMeasure] = []
    if keys & _INTERVAL or keys & {"auc", "gini"}:
        sums.append(Area(table, positive, negative, spread=bool(keys & _INTERVAL)))
    if "average_precision" in keys:
        sums.append(AveragePrecision(positive))
    if "ks" in keys:
        sums.append(LargestGap(positive, negative))
    if keys & {"partial_auc", "partial_auc_raw"}:
        sums.append(PartialArea(positive, negative, options.max_fpr))
    if "lift_top_decile" in keys:
        sums.append(TopDecile(positive, negative))
    if keys & {"recall_at_alert_rate", "precision_at_alert_rate"}:
        sums.append(AtAlertRate(positive, negative, options.alert_rate))
    if "h_measure" in keys:
        sums.append(HMeasure(positive, negative))
    if sums:
        for stretch in sweep(table):
            for running in sums:
                running.add(stretch)
    return {key: value for running in sums for key, value in running.figures().items()}


def _threshold_figures(
    table: ScoreTable, threshold: float, flipped: bool, positive: float, negative: float
) -> dict[str, float]:
    first = table.score.searchsorted(-threshold, "right") if flipped else table.score.searchsorted(threshold, "left")
    true, false = float(table.positive[first:].sum()), float(table.negative[first:].sum())
    shares = {"tpr": (true, positive), "fpr": (false, negative), "precision": (true, true + false)}
    return {key: min(part / whole, 1.0) for key, (part, whole) in shares.items() if whole}
