"""One suite for both cores. The tree runs it twice, once with nodes so small that it splits and merges all the time."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from aucsketch.core.sorted_lists import SortedLists
from tests.sketches.core.oracle import assert_holds, btree


@pytest.fixture(
    scope="module", params=[SortedLists, btree, partial(btree, capacity=6)], ids=["python", "compiled", "tiny-nodes"]
)
def make(request):
    return request.param


def filled(make, positive, negative):
    core = make()
    core.add_many(np.arange(len(positive) + len(negative)) < len(positive), np.array([*positive, *negative], float))
    return core


@pytest.mark.parametrize(
    ("positive", "negative", "auc"),
    [
        ([0.92, 0.70, 0.30], [0.85, 0.60, 0.20], 6 / 9),
        ([0.95, 0.85, 0.78, 0.55], [0.90, 0.78, 0.60, 0.40, 0.30, 0.10], 18.5 / 24),
        pytest.param([0.25], [0.25, 0.5], 0.25, id="a tie counts half"),
        pytest.param([], [0.2, 0.7], None, id="no positives"),
        pytest.param([0.2, 0.7], [], None, id="no negatives"),
        pytest.param([], [], None, id="empty"),
        pytest.param([2e-12], [1e-12], 1, id="close scores"),
        pytest.param([5e-324], [0], 1, id="the closest scores"),
        pytest.param([60], [50], 1, id="scores above 1"),
        pytest.param([-0.0], [0.0], 0.5, id="signed zero"),
        pytest.param(range(65_536, 131_072), range(65_536), 1, id="2U past 32 bits"),
    ],
)
def test_known_answers(make, positive, negative, auc):
    assert filled(make, positive, negative).auc == auc


def test_two_normal_classes_with_and_without_ties(make):
    rng = np.random.default_rng(31)
    positive, negative = rng.normal(1, 1, 300), rng.normal(0, 1, 700)
    assert round(filled(make, positive, negative).auc, 4) == 0.7694
    rounded = filled(make, np.round(positive * 2) / 2, np.round(negative * 2) / 2)
    assert round(rounded.auc, 4) == 0.7640
    assert rounded.table().positive @ rounded.table().negative == 22_880


any_score = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([-0.0, 0.0, 0.5, 1.0])


@given(st.lists(st.tuples(st.booleans(), any_score) | st.integers(0, 1000), max_size=80))
def test_single_changes_match_brute_force(make, steps):
    core, held = make(), []
    for step in steps:
        if isinstance(step, tuple):
            held.append(step)
            core.add(*step)
        elif held:
            core.remove(*held.pop(step % len(held)))
        core.check()
        assert_holds(core, [label for label, _ in held], [score for _, score in held])


SHAPES = {
    "distinct": lambda rng, count: rng.normal(size=count),
    "tied": lambda rng, count: np.round(rng.normal(size=count), 1),
    "rising": lambda rng, count: np.arange(count, dtype=float),
    "falling": lambda rng, count: -np.arange(count, dtype=float),
    "bursts": lambda rng, count: np.repeat(rng.normal(size=count // 50), 50) + rng.random(count) / 1e6,
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("leave_in_order", [True, False])
def test_batches_that_grow_slide_and_drain_match_brute_force(make, shape, leave_in_order):
    rng = np.random.default_rng(1)
    labels, scores = rng.random(20_000) < 0.3, SHAPES[shape](rng, 20_000)
    core, held, end = make(), np.arange(0), 0
    for most_in, most_out in [(200, 30)] * 20 + [(200, 200)] * 15 + [(10, 300)] * 20 + [(0, None)]:
        held = held if leave_in_order else rng.permutation(held)
        old, held = np.split(held, [len(held) if most_out is None else rng.integers(most_out)])
        new = np.arange(end, end := end + rng.integers(most_in + 1))
        if rng.random() < 0.5:
            core.slide(labels[old], scores[old], labels[new], scores[new])
        else:
            core.add_many(labels[new], scores[new])
            core.remove_many(labels[old], scores[old])
        held = np.concatenate([held, new])
        core.check()
        assert_holds(core, labels[held], scores[held])
    assert core.positives == core.negatives == 0


def test_a_large_sliding_window_matches_scikit_learn(make):
    rng = np.random.default_rng(2)
    labels = rng.random(60_000) < 0.1
    scores = np.round(rng.normal(labels, 1), 5)
    core = make()
    core.add_many(labels[:40_000], scores[:40_000])
    core.slide(labels[:20_000], scores[:20_000], labels[40_000:], scores[40_000:])
    core.check()
    assert core.auc == pytest.approx(roc_auc_score(labels[20_000:], scores[20_000:]), abs=1e-14)


@pytest.mark.parametrize("count", [3, 2000])
def test_a_pair_may_enter_and_leave_in_one_slide(make, count):
    rng = np.random.default_rng(5)
    labels, scores = rng.random(1000 + count) < 0.3, rng.normal(size=1000 + count).round(2)
    core = make()
    core.add_many(labels[:1000], scores[:1000])
    old = np.arange(len(labels)) >= 998
    old[-1] = False
    core.slide(labels[old], scores[old], labels[1000:], scores[1000:])
    core.check()
    assert_holds(core, labels[~old], scores[~old])


def test_a_large_batch_of_scores_on_every_scale(make):
    rng = np.random.default_rng(6)
    spread = rng.choice([-1, 1], 2000) * 10 ** rng.uniform(-320, 308, 2000)
    scores = rng.permutation([*spread, *(1 + np.arange(500) * 2.0**-52), *[0.0, -0.0, np.finfo(float).max] * 100])
    labels, core = rng.random(len(scores)) < 0.5, make()
    core.add_many(labels[:2000], scores[:2000])
    core.slide(labels[:900], scores[:900], labels[2000:], scores[2000:])
    core.check()
    assert_holds(core, labels[900:], scores[900:])


@pytest.mark.parametrize("label", [False, True])
def test_a_large_removal_with_one_pair_too_many_is_refused(make, label):
    core = filled(make, range(300), range(300))
    with pytest.raises(KeyError, match=rf"{label}, 7\.0"):
        core.remove_many(np.full(201, label), np.append(np.arange(200.0), 7))
    core.check()


def test_columns_may_be_strided_and_read_only(make):
    labels, scores = np.arange(40) % 3 == 0, np.arange(40.0) % 7
    labels.flags.writeable = scores.flags.writeable = False
    core = make()
    core.add_many(labels[::-2], scores[::-2])
    assert_holds(core, labels[::-2], scores[::-2])


@pytest.mark.parametrize("score", [math.nan, math.inf, -math.inf])
def test_a_score_that_is_not_finite_changes_nothing(make, score):
    core = filled(make, [1], [0])
    for change in (core.add, core.remove):
        with pytest.raises(ValueError, match="finite"):
            change(True, score)
    with pytest.raises(ValueError, match="finite"):
        core.slide(np.array([True]), np.array([1.0]), np.array([True, True]), np.array([2, score]))
    assert_holds(core, [True, False], [1, 0])


def test_unequal_columns_are_refused(make):
    with pytest.raises(ValueError, match="1 labels and 2 scores"):
        make().add_many(np.array([True]), np.array([1.0, 2.0]))


@pytest.mark.parametrize(("label", "score"), [(False, 1.0), (True, 0.5), (True, 9.0)])
def test_removing_what_is_not_held_is_refused(make, label, score):
    core = filled(make, [1], [0])
    for target in (core, make()):
        with pytest.raises(KeyError):
            target.remove(label, score)
        with pytest.raises(KeyError):
            target.remove_many(np.array([label]), np.array([score]))
        target.check()
    assert_holds(core, [True, False], [1, 0])
