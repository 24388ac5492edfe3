"""The compiled loops agree with their plain twins."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aucsketch.figures import Options, binary, binary_figures
from aucsketch.table import ScoreTable
from tests.sketches.figures.oracles import sample, seeds

pytest.importorskip("aucsketch.figures._counts", reason="needs the compiled figures, and so a C compiler")

shares = st.sampled_from([0.01, 0.1, 0.25, 0.5, 1.0])


def assert_twins_agree(raw, label, options):
    table = ScoreTable.from_pairs(-raw if options.flipped else raw, label)
    assert binary.COMPILED
    with mock.patch.object(binary, "COMPILED", False):
        plain = binary_figures(table, options)
    found = binary_figures(table, options)
    assert found == pytest.approx(plain, rel=1e-11, abs=1e-14)
    assert [found.get(key) for key in ("auc", "gini", "ks")] == [plain.get(key) for key in ("auc", "gini", "ks")]


@given(seeds, st.integers(0, 200), st.builds(Options, max_fpr=shares, flipped=st.booleans(), alert_rate=shares))
def test_on_small_tables(seed, size, options):
    assert_twins_agree(*sample(np.random.default_rng(seed), size, weighted=False)[:2], options)


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("power", [1, 60])
def test_on_a_table_large_enough_to_free_the_interpreter(flipped, power):
    """A high power makes most scores certain, and half of those wrong."""
    rng = np.random.default_rng(power)
    assert_twins_agree(rng.random(60_000) ** power, rng.random(60_000) < 0.5, Options(flipped=flipped))


@pytest.mark.parametrize("raw", [[0.1, 0.2, 0.8, 0.9], [0.9, 0.8, 0.2, 0.1], [0.5] * 4, [0, 0, 1, 1], [1, 1, 0, 0]])
def test_where_every_comparison_ends_alike(raw):
    assert_twins_agree(np.array(raw, float), np.array([False, False, True, True]), Options())
