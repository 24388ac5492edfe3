"""The compiled loops against their plain twins."""

import numpy as np
import pytest

from aucsketch.loops import plain

SIZES = [0, 1, 7, 8, 1025, 5000]


@pytest.fixture
def compiled():
    return pytest.importorskip("aucsketch.loops._compiled", reason="needs the compiled loops")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("count", [0, 1, 2, 39, 127, 255])
def test_cells(compiled, rng, size, count):
    edges = np.sort(rng.normal(size=count).round(1))
    values = rng.choice([*edges, *rng.normal(size=50), np.nan, np.inf, -np.inf, -0.0], 2 * size)[::2]
    assert compiled.cells(values, edges).tolist() == plain.cells(values, edges).tolist()
    keys = rng.integers(0, 2**64, size + count, np.uint64)
    edges = np.sort(keys[:count])
    assert compiled.cells(keys, edges).tolist() == plain.cells(keys, edges).tolist()


@pytest.mark.parametrize("size", SIZES)
def test_counts_by_cell(compiled, rng, size):
    edges, label, score = np.linspace(-2, 2, 21), rng.random(size) < 0.3, rng.normal(size=size).round(1)
    found = []
    for loops in compiled, plain:
        loops.count_cells(counts := np.zeros((2, 22), np.int64), edges, label, score, 1)
        loops.count_cells(counts, edges, label[::3], score[::3], -1)
        found.append((counts.tolist(), loops.compare_cells(counts)))
    assert found[0] == found[1]


@pytest.mark.parametrize("blocks", [1, 100])
def test_block_summaries(compiled, rng, blocks):
    given = rng.integers(0, 120, 50 * blocks, np.uint8), np.sort(rng.integers(0, 1000, 120, np.uint16)), 50, 10, 1000
    np.testing.assert_equal(compiled.block_summaries(*given), plain.block_summaries(*given))


@pytest.mark.parametrize("prevalence", [0.01, 0.1, 0.5, 0.99])
@pytest.mark.parametrize("latest", [8, 1024])
def test_block_aucs(compiled, rng, prevalence, latest):
    label = rng.random(6000) < prevalence
    given = rng.normal(label).round(1), label, 5, latest
    np.testing.assert_equal(compiled.block_aucs(*given), plain.block_aucs(*given))


def test_arrays_that_do_not_fit_are_refused(compiled):
    with pytest.raises(ValueError, match="255 edges"):
        compiled.cells(np.zeros(3), np.zeros(256))
    with pytest.raises(ValueError, match="sizes"):
        compiled.count_cells(np.zeros((2, 3), np.int64), np.zeros(3), np.zeros(1, np.bool_), np.zeros(1), 1)


def test_bet(compiled, rng):
    bet, ends = compiled.bet, set()
    for size in rng.integers(0, 200, 200):
        auc = rng.normal(rng.uniform(0.75, 0.9), 0.09, size).clip(0, 1)
        columns = auc, rng.uniform(0, 1e-3, size), rng.choice([1.0, 1.0, 2.5], size)
        state = ((0.845, 0.845, 0.84), (1.5, 3.0, 4.0)), (0.1, 0.0, 0.2), (1.0, 2.0, 1.0), (0.83, rng.random()), 0.1
        found, expected = bet(*columns, *state), plain.bet(*columns, *state)
        assert np.hstack(found) == pytest.approx(np.hstack(expected), rel=1e-9)
        ends.add((sum(found[1]) >= 3, found[4] >= 1))
    assert ends >= {(False, False), (True, False), (False, True)}
    with pytest.raises(ValueError, match="length"):
        bet(np.ones(2), np.ones(1), np.ones(2), *state)
