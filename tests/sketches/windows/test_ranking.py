"""A window's core waits for its changes. Whenever it is read, the figures are those of the pairs held."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucsketch.pairs import Pairs
from aucsketch.windows import CountWindow, PairLog, TimeWindow, ranking
from tests.sketches.core.oracle import assert_holds, brute_auc

pytest_plugins = ["tests.sketches.core.either_core"]

WINDOWS = {
    "count": lambda log: CountWindow(log, 600, True),
    "all": lambda log: CountWindow(log, None, True),
    "time": lambda log: TimeWindow(log, 700, 650, True),
}
SCORES = {
    "steady": lambda noise: noise,
    "tied": np.round,
    "moving": lambda noise: noise + np.arange(len(noise)) / 300,
}


@pytest.fixture(autouse=True)
def small_windows_wait(monkeypatch):
    monkeypatch.setattr(ranking, "SMALL", 50)


def advancing(kind, scores, rng):
    log, label = PairLog(), rng.random(4000) < 0.3
    pairs = Pairs(SCORES[scores](rng.normal(label)), label, np.arange(4000) - 900 * rng.random(4000) ** 4)
    window = WINDOWS[kind](log)
    while log.end < len(pairs):
        log.append(pairs[log.end : log.end + rng.integers(1, 60)])
        window.advance(log.end, log.end)
        log.trim([window])
        yield window


@pytest.mark.usefixtures("either_core")
@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize("kind", WINDOWS)
def test_reads_at_any_moment_are_exact_and_the_bound_holds(kind, scores):
    rng = np.random.default_rng(0)
    for window in advancing(kind, scores, rng):
        held = window.pairs()
        if rng.random() < 0.3:
            auc = brute_auc(held.label, held.score) or 0
            assert auc - (0.2 if scores == "tied" else 0.02) <= window.least_auc <= auc
        if rng.random() < 0.12:
            assert_holds(window, held.label, held.score)


@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize("size", [4096, 5119, 30_000])
def test_the_bound_of_a_weighted_window_holds(size, scores):
    rng, log = np.random.default_rng(0), PairLog()
    label, weight = rng.random(size) < 0.3, rng.lognormal(size=size)
    log.append(pairs := Pairs(SCORES[scores](rng.normal(label)), label, np.zeros(size), weight=weight))
    (window := CountWindow(log, size, False)).advance(size, 0.0)
    auc = roc_auc_score(label, pairs.score, sample_weight=weight)
    assert auc - (0.2 if scores == "tied" else 0.01) <= window.least_auc <= auc


def test_a_core_that_fails_under_a_reader_is_built_again():
    class Failing:
        def slide(self, *_):
            raise MemoryError

    log = PairLog()
    log.append(pairs := Pairs(np.arange(110.0), np.arange(110) % 3 == 0, np.zeros(110)))
    window = CountWindow(log, None, True)
    window.advance(100, 0)
    window.advance(110, 0)
    window._ranking._core = Failing()
    with pytest.raises(MemoryError):
        window.table()
    assert_holds(window, pairs.label, pairs.score)
