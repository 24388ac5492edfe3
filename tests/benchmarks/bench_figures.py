"""What reading a window costs, against one scikit-learn `roc_auc_score` call on the same pairs."""

import tracemalloc

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from aucsketch.figures import Options, binary_figures
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucsketch.windows import CountWindow, PairLog
from tests.benchmarks.result import Result, seconds

SIZE = 1_000_000
ROUNDS = 5
OPTIONS = Options(threshold=0.5)


def scored(count, prevalence, weighted=False):
    rng = np.random.default_rng(0)
    label = rng.random(count) < prevalence
    weight = rng.lognormal(size=count) if weighted else None
    return Pairs(expit(rng.normal(label, 1)), label, np.zeros(count), weight=weight)


def against_scikit_learn(work, figures, pairs, at_most, change=lambda: None):
    """Take turns, so that both sides meet the same load, and compare the best times."""
    ours, theirs = [], []
    for _ in range(ROUNDS):
        change()
        held = pairs()
        theirs.append(seconds(lambda held=held: roc_auc_score(held.label, held.score, sample_weight=held.weight)))
        ours.append(seconds(figures))
    assert abs(figures()["auc"] - roc_auc_score(held.label, held.score, sample_weight=held.weight)) < 1e-9
    detail = f"{min(ours) * 1e3:,.1f} ms against {min(theirs) * 1e3:,.0f} ms"
    return Result(work, min(ours) / min(theirs), "x one roc_auc_score", detail, at_most=at_most)


def changed_window(prevalence, weighted):
    log = PairLog()
    log.append(scored(SIZE + 1000 * ROUNDS, prevalence, weighted))
    window = CountWindow(log, SIZE, ranked=not weighted)
    window.advance(SIZE, 0)
    return against_scikit_learn(
        f"All figures of a changed {'weighted ' if weighted else ''}window of {SIZE:,}, {prevalence:.0%} positive",
        lambda: binary_figures(window.table(), OPTIONS),
        window.pairs,
        at_most=0.1,
        change=lambda: window.advance(window.stop + 1000, 0),
    )


def small_window():
    pairs = scored(1000, 0.1)
    table = ScoreTable.from_pairs(pairs.score, pairs.label)
    best = min(seconds(lambda: binary_figures(table, OPTIONS)) for _ in range(200))
    peer = min(seconds(lambda: roc_auc_score(pairs.label, pairs.score)) for _ in range(20))
    detail = f"{best * 1e6:,.0f} µs against {peer * 1e6:,.0f} µs"
    return Result("All figures of a table of 1,000", best / peer, "x one roc_auc_score", detail)


def working_memory():
    rows = 10 * SIZE
    positive = (np.random.default_rng(0).random(rows) < 0.5).astype(float)
    positives = int(positive.sum())
    table = ScoreTable(np.linspace(0, 1, rows), positive, 1 - positive, positives, rows - positives)
    tracemalloc.start()
    binary_figures(table, OPTIONS)
    peak, own = tracemalloc.get_traced_memory()[1], 3 * positive.nbytes
    tracemalloc.stop()
    detail = f"{peak / 1e6:.1f} MB beside {own / 1e6:,.0f} MB"
    return Result(f"Working memory for all figures of a table of {rows:,}", peak / own, "x the table", detail)


def run():
    yield changed_window(0.1, weighted=False)
    yield changed_window(0.5, weighted=False)
    yield changed_window(0.1, weighted=True)
    yield small_window()
    yield working_memory()
