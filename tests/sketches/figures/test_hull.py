"""The H-measure of tables large enough to be thinned, against isotonic regression, whose steps are the hull's edges."""

import numpy as np
import pytest
from scipy import optimize, special

from aucsketch.figures import Options, binary_figures
from aucsketch.table import ScoreTable
from tests.sketches.figures.oracles import table_of

ROWS = 120_000
RISING = np.linspace(0.01, 0.99, ROWS)
SHAPES = {
    "a good model": lambda rng: rng.random(ROWS) < RISING,
    "guessing": lambda rng: rng.random(ROWS) < 0.5,
    "backwards": lambda rng: rng.random(ROWS) > RISING,
    "every row a corner": lambda _: RISING,
    "corners that the last rows undo": lambda _: np.where(RISING < 0.2, 0.999, RISING),
}


def loss(positive, negative):
    """Hand's equations, with incomplete beta functions."""
    share = positive / (positive + negative)
    return np.sum(negative * special.betainc(3, 2, share) + positive * special.betaincc(2, 3, share))


@pytest.mark.parametrize("shape", SHAPES)
def test_large_tables(shape):
    positive = SHAPES[shape](np.random.default_rng(0)).astype(float)
    table = ScoreTable(RISING, positive, 1 - positive, ROWS, ROWS, positive**2, (1 - positive) ** 2)
    fitted = optimize.isotonic_regression(positive).x
    expected = 1 - loss(fitted, 1 - fitted) / loss(positive.sum(), ROWS - positive.sum())
    assert binary_figures(table, Options(), ["h_measure"])["h_measure"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("positives", "expected"), [([3, 4], 1), ([1, 2], 0), ([-1, 0], 0)])
def test_perfect_useless_and_backwards(positives, expected):
    assert binary_figures(table_of(positives, [1, 2]), Options())["h_measure"] == expected
