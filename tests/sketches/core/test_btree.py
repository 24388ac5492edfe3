"""What only the compiled core promises: its limits and its memory."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from aucsketch.core.contract import MAX_PAIRS
from tests.sketches.core.oracle import assert_holds, btree


@pytest.mark.parametrize("seed", range(20))
def test_billions_of_pairs_give_the_correctly_rounded_auc(seed):
    rng = np.random.default_rng(seed)
    positive, negative = rng.integers(MAX_PAIRS // 45, MAX_PAIRS // 40, (2, 20)).tolist()
    tree = btree(capacity=6)
    for score in rng.permutation(20).tolist():
        tree.add(True, score, positive[score])
        tree.add(False, score, negative[score])
    tree.check()
    won = sum(count * (sum(negative[:score]) + Fraction(negative[score], 2)) for score, count in enumerate(positive))
    assert (tree.positives, tree.negatives) == (sum(positive), sum(negative))
    assert tree.auc == float(won / (sum(positive) * sum(negative)))


@pytest.mark.parametrize("negatives", [1, 2**31, MAX_PAIRS - 1])
def test_a_full_tree_slides_but_refuses_to_grow(negatives):
    tree = btree()
    tree.add(False, 0.0, negatives)
    tree.add(True, 1.0, MAX_PAIRS - negatives)
    one = np.array([True]), np.array([1.0])
    with pytest.raises(OverflowError, match="4,294,967,295"):
        tree.add(True, 1.0)
    with pytest.raises(OverflowError):
        tree.add_many(*one)
    tree.slide(*one, *one)
    tree.check()
    assert (tree.auc, tree.positives + tree.negatives) == (1, MAX_PAIRS)


@pytest.mark.parametrize("capacity", [6, 32])
def test_heavy_ties_among_distinct_scores(capacity):
    """Leaves change the width of their counts as a score's ties pass 255, and again as they go."""
    rng = np.random.default_rng(3)
    labels = rng.random(6000) < 0.5
    scores = np.where(rng.random(6000) < 0.7, rng.integers(-1, 2, 6000), rng.normal(size=6000))
    tree = btree(capacity=capacity)
    for stop in range(500, 9001, 500):
        old, new, held = (
            slice(max(a, 0), max(b, 0)) for a, b in np.array([(-3500, -3000), (-500, 0), (-3000, 0)]) + stop
        )
        tree.slide(labels[old], scores[old], labels[new], scores[new])
        tree.check()
        assert_holds(tree, labels[held], scores[held])


def test_memory_follows_the_contents():
    scores = np.random.default_rng(4).random(50_000)
    labels = scores > 0.5
    btree()
    tracemalloc.start()
    try:
        tree = btree()
        held = [tracemalloc.get_traced_memory()[0]]
        for change, rows in [
            (tree.add_many, ...),
            (tree.remove_many, slice(5000, None)),
            (tree.remove_many, slice(5000)),
        ]:
            change(labels[rows], scores[rows])
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    empty, full, tenth, drained = held
    assert tenth < full / 5
    assert max(empty, drained) < full / 100
