import copy
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from aucsketch import BACKEND, SlidingAUC
from tests.sketches.core.oracle import brute_auc

pytest_plugins = ["tests.sketches.core.either_core"]

pair = st.tuples(st.booleans(), st.sampled_from([-0.0, 0.0, 0.5, 1]) | st.floats(-9, 9))


@given(st.integers(1, 30), st.lists(pair | st.lists(pair, max_size=40), max_size=30))
def test_any_mix_of_updates_matches_brute_force(size, steps):
    window, seen = SlidingAUC(size), []
    for step in steps:
        if isinstance(step, tuple):
            window.update(*step)
            seen.append(step)
        else:
            window.update_many([label for label, _ in step], [score for _, score in step])
            seen += step
        labels, scores = [label for label, _ in seen[-size:]], [score for _, score in seen[-size:]]
        auc = brute_auc(labels, scores)
        assert (window.auc, window.gini) == (auc, None if auc is None else 2 * auc - 1)
        assert (len(window), window.positives, window.negatives) == (len(labels), sum(labels), labels.count(False))


def test_a_long_stream_matches_scikit_learn(either_core):
    rng = np.random.default_rng(6)
    labels = rng.random(20_000) < 0.1
    scores = np.round(rng.normal(labels, 1), 2)
    window = SlidingAUC(size=5000)
    for stop in range(1000, 20_001, 1000):
        window.update_many(labels[stop - 1000 : stop], scores[stop - 1000 : stop])
        assert window.auc == pytest.approx(roc_auc_score(labels[:stop][-5000:], scores[:stop][-5000:]), abs=1e-14)


@pytest.mark.parametrize(
    "column",
    [list, tuple, pd.Series, lambda values: np.repeat(values, 2)[::2]]
    + [lambda values, kind=kind: np.array(values, kind) for kind in (np.float32, np.uint8, ">f8", object)],
)
def test_columns_of_many_kinds(column):
    window = SlidingAUC(np.int64(9))
    window.update_many(column([1, 0, 1, 0]), column([4, 3, 2, 1]))
    assert window.auc == 0.75


@pytest.mark.parametrize(
    ("label", "score", "message"),
    [(1, score, "must be a finite number") for score in (math.nan, math.inf, None, "0.5", 10**400, 1j)]
    + [(label, 0.5, "must be true, false, 1 or 0") for label in (2, -1, 0.5, math.nan, None, "1", "fraud", pd.NA)],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_pair_is_refused_and_changes_nothing(label, score, message):
    window = SlidingAUC(4)
    window.update_many([1, 1, 0, 0], [0.4, 0.9, 0.1, 0.6])
    with pytest.raises(ValueError, match=message):
        window.update(label, score)
    with pytest.raises(ValueError, match=rf"s\[1\] is .*{message}"):
        window.update_many([1, label, 0, 0, 0, 0], [0.5, score, 0, 0, 0, 0])
    assert (window.auc, len(window)) == (0.75, 4)


@pytest.mark.parametrize(
    ("labels", "scores", "message"),
    [([1, 0], [0.5], "2 labels and 1 scores"), ([1], [[0.2, 0.8]], r"scores .* \(1, 2\)"), (1, 0.5, "one-dimensional")],
)
def test_columns_of_the_wrong_shape_are_refused(labels, scores, message):
    with pytest.raises(ValueError, match=message):
        SlidingAUC(4).update_many(labels, scores)


@pytest.mark.parametrize("size", [0, -1, 2**32, 2.5, "10", None, True])
def test_a_bad_size_is_refused(size):
    with pytest.raises((TypeError, ValueError), match="size must be"):
        SlidingAUC(size)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda window: pickle.loads(pickle.dumps(window))])
def test_a_copy_carries_on_alone(either_core, clone):
    window = SlidingAUC(3)
    window.update_many([1, 1, 0, 1], [0.0, 0.1, 0.5, 0.9])
    other = clone(window)
    other.update(True, 0.8)
    assert (window.auc, other.auc, other.size) == (0.5, 1, 3)


def test_the_package_imports_little_and_works_without_the_compiled_core():
    script = """
import sys
from concurrent.futures import ThreadPoolExecutor
sys.modules["aucsketch.core._btree"] = None
import aucsketch, aucsketch.windows
window = aucsketch.SlidingAUC(3)
window.update_many([1, 0, 0], [0.25, 0.25, 0.5])
print(aucsketch.BACKEND, window.auc, "river" in sys.modules, "scipy" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "python 0.25 False False\n"


def test_another_thread_never_sees_a_batch_half_applied():
    """Every whole batch leaves the AUC at one half, and almost no part of one does."""
    if BACKEND != "compiled":
        pytest.skip("only the compiled core lets other threads run during a batch")
    scores = np.tile(np.arange(5000.0), 2)
    labels = np.repeat([True, False], 5000)
    window = SlidingAUC(size=30_000)
    window.update_many(labels, scores)
    with ThreadPoolExecutor(1) as thread:
        feeding = thread.submit(lambda: [window.update_many(labels, scores + n % 3) for n in range(100)])
        seen = {window.auc}
        while not feeding.done():
            seen.add(window.auc)
    assert (seen, len(feeding.result())) == ({0.5}, 100)


@pytest.mark.parametrize(
    ("scores", "words"),
    [(np.ma.array([0.1, 0.2], mask=[0, 1]), r"scores\[1\] is masked"), (np.array([1, 2], "datetime64[ns]"), "times")],
)
def test_arrays_that_only_look_like_numbers_are_refused(scores, words):
    with pytest.raises(ValueError, match=words):
        SlidingAUC(5).update_many([1, 0], scores)
