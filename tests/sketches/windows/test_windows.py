import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucsketch.pairs import Pairs
from aucsketch.windows import CountWindow, PairLog, TimeWindow

pytest_plugins = ["tests.sketches.core.either_core"]


def logged(scores, labels, times, weight=None):
    log = PairLog()
    log.append(Pairs(np.array(scores, float), np.array(labels, bool), np.array(times, float), weight=weight))
    return log


def test_pairs_of_one_instant_all_count(either_core):
    window = TimeWindow(logged([0.9, 0.1], [1, 0], [5, 5]), 60, 10, ranked=True)
    window.advance(2, 5)
    assert window.auc == 1


def test_the_span_leaves_out_its_start_and_takes_in_now():
    window = TimeWindow(logged([1, 2, 3, 4], [1] * 4, [20, 10, math.nan, 30]), 10, 10, ranked=True)
    held = {}
    for now in [-math.inf, 9, 10, 19, 20, 15, 30, 40]:
        window.advance(4, now)
        held[now] = window.pairs().score.tolist()
    assert held == {-math.inf: [], 9: [], 10: [2], 19: [2], 20: [1], 15: [1], 30: [4], 40: []}


def test_truncation_lasts_until_the_missing_pair_would_have_left():
    window = TimeWindow(logged([1, 2, 3], [1] * 3, [1, 2, 3]), 10, 2, ranked=True)
    window.advance(3, 10.5)
    assert (len(window), window.truncated) == (2, True)
    window.advance(3, 11)
    assert (len(window), window.truncated) == (2, False)


@pytest.mark.parametrize("weighted", [False, True])
def test_large_windows_of_shuffled_times_match_scikit_learn(either_core, weighted):
    rng, count = np.random.default_rng(5), 30_000
    labels, times = rng.random(count) < 0.2, np.arange(count) + rng.integers(-9000, 2000, count)
    scores, weight = np.round(rng.normal(labels, 1), 3), rng.lognormal(0, 3, count) if weighted else None
    log = logged(scores, labels, times, weight)
    windows = [CountWindow(log, 9000, not weighted), TimeWindow(log, 12_000, 7000, not weighted)]
    for stop in range(1500, count + 1, 1500):
        span = np.flatnonzero((stop - 12_000 < times[:stop]) & (times[:stop] <= stop))
        expected = np.arange(stop)[-9000:], span[np.argsort(times[span], kind="stable")][-7000:]
        for window, rows in zip(windows, expected, strict=True):
            window.advance(stop, stop)
            auc = roc_auc_score(labels[rows], scores[rows], sample_weight=weight[rows] if weighted else None)
            assert window.auc == pytest.approx(auc, abs=1e-12)
            assert (window.positives, len(window)) == (labels[rows].sum(), len(rows))
        log.trim(windows)
    assert windows[1].truncated


def test_a_huge_weight_leaves_no_trace_when_it_has_gone():
    log = logged([0.5, 0.9, 0.2, 0.4], [0, 1, 1, 0], [0] * 4, np.array([1e30, 3e-30, 1e-30, 1e-30]))
    window = CountWindow(log, 3, ranked=False)
    window.advance(3, 0)
    assert window.auc == pytest.approx(0.75)
    window.advance(4, 0)
    assert (window.auc, window.positives, window.negatives) == (pytest.approx(0.75), 2, 1)


def test_multiclass_pairs_slide_in_unranked_windows():
    scores, log = np.arange(18.0).reshape(6, 3), PairLog()
    for row in range(6):
        log.append(Pairs(scores[[row]], np.array([row % 3], np.uint16), np.array([float(row)])))
    for window in (CountWindow(log, 2, ranked=False), TimeWindow(log, 99, 2, ranked=False)):
        window.advance(4, 2)
        window.advance(6, 5)
        pairs = window.pairs()
        assert (len(window), pairs.score.tolist(), pairs.label.tolist()) == (2, scores[4:].tolist(), [1, 2])
        with pytest.raises(TypeError, match="multiclass"):
            window.table()


def test_a_window_cannot_pass_the_end_of_its_log():
    for window in (CountWindow(PairLog(), 2, ranked=True), TimeWindow(PairLog(), 9, 2, ranked=True)):
        with pytest.raises(ValueError, match="the log ends at 0"):
            window.advance(1, 0)
