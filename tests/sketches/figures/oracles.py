"""Each figure the slow, plain way: scikit-learn, SciPy, or a comparison of every positive with every negative."""

import numpy as np
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics

from aucsketch.table import ScoreTable

seeds = st.integers(0, 2**32)


def table_of(positives, negatives, weight=None):
    score = np.array([*positives, *negatives], float)
    label = np.arange(len(score)) < len(positives)
    return ScoreTable.from_pairs(score, label, None if weight is None else np.array(weight, float))


def sample(rng, size, weighted):
    """Scores in [0, 1], from all distinct to heavily tied, of a model that may be good, useless or backwards."""
    label = rng.random(size) < rng.choice([0.15, 0.5, 0.85])
    score = special.expit(rng.normal(label * rng.choice([-1, 0, 1, 3]), 1.5)).round(rng.choice([0, 1, 2, 15]))
    return score, label, rng.lognormal(0, 1.5, size) if weighted else None


def placements(score, label, weight):
    up, down = score[label][:, None], score[~label]
    won = (up > down) + 0.5 * (up == down)
    return np.average(won, axis=1, weights=weight[~label]), np.average(won, axis=0, weights=weight[label])


def mean_and_variance(of_positives, of_negatives, label, weight):
    mean = np.average(of_positives, weights=weight[label])
    return mean, sum(
        (w**2 * (v - mean) ** 2).sum() / w.sum() ** 2 * len(w) / (len(w) - 1)
        for v, w in ((of_positives, weight[label]), (of_negatives, weight[~label]))
    )


def at_top_share(score, label, weight, share):
    """Recall and precision, read off scikit-learn's ROC curve, which runs straight through ties."""
    fpr, tpr, _ = metrics.roc_curve(label, score, sample_weight=weight, drop_intermediate=False)
    prevalence = np.average(label, weights=weight)
    recall = np.interp(share, prevalence * tpr + (1 - prevalence) * fpr, tpr)
    return recall, recall * prevalence / share


def h_measure(score, label, weight):
    """By its definition, with no hull: the least loss over all thresholds, integrated over Beta(2, 2) costs."""
    fpr, tpr, _ = metrics.roc_curve(label, score, sample_weight=weight)
    prevalence = np.average(label, weights=weight)
    cost = (np.arange(4000) + 0.5) / 4000
    false, missed = cost * (1 - prevalence), (1 - cost) * prevalence
    least = (np.outer(fpr, false) + np.outer(1 - tpr, missed)).min(axis=0)
    density = stats.beta.pdf(cost, 2, 2)
    return 1 - least @ density / (np.minimum(false, missed) @ density)


def expected_figures(raw, label, weight, options):
    """For raw scores in [0, 1] with at least two of each class. The interval is left out at zero variance."""
    weight = np.ones(len(raw)) if weight is None else weight
    score, chance = (-raw, 1 - raw) if options.flipped else (raw, raw)
    auc = metrics.roc_auc_score(label, score, sample_weight=weight)
    fpr, tpr, _ = metrics.roc_curve(label, score, sample_weight=weight)
    partial = metrics.roc_auc_score(label, score, sample_weight=weight, max_fpr=options.max_fpr)
    diagonal = options.max_fpr**2 / 2
    stderr = mean_and_variance(*placements(score, label, weight), label, weight)[1] ** 0.5
    bins = np.searchsorted(np.linspace(0, 1, 11)[1:-1], chance)
    called = (raw < options.threshold) if options.flipped else (raw >= options.threshold)
    recall, precision = at_top_share(score, label, weight, options.alert_rate)
    expected = {
        "positives": label.sum(),
        "negatives": (~label).sum(),
        "prevalence": np.average(label, weights=weight),
        "auc": auc,
        "gini": 2 * auc - 1,
        "auc_stderr": stderr,
        "average_precision": metrics.average_precision_score(label, score, sample_weight=weight),
        "ks": np.abs(tpr - fpr).max(),
        "partial_auc": partial,
        "partial_auc_raw": diagonal + (2 * partial - 1) * (options.max_fpr - diagonal),
        "h_measure": h_measure(score, label, weight),
        "lift_top_decile": at_top_share(score, label, weight, 0.1)[1] / np.average(label, weights=weight),
        "recall_at_alert_rate": recall,
        "precision_at_alert_rate": precision,
        "brier": metrics.brier_score_loss(label, chance, sample_weight=weight),
        "log_loss": metrics.log_loss(label, chance, sample_weight=weight),
        "calibration_error": np.abs(np.bincount(bins, weight * (chance - label))).sum() / weight.sum(),
        "calibration_ratio": np.average(chance, weights=weight) / np.average(label, weights=weight),
        "tpr": np.average(called[label], weights=weight[label]),
        "fpr": np.average(called[~label], weights=weight[~label]),
    }
    if called.any():
        expected["precision"] = np.average(label[called], weights=weight[called])
    if stderr > 1e-14:
        ends = stats.norm.interval(0.95, special.logit(auc), stderr / (auc * (1 - auc)))
        expected["auc_lower"], expected["auc_upper"] = special.expit(ends)
    return expected
