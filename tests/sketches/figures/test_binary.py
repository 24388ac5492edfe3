import math
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

from aucsketch.figures import FIGURES, Options, auc_and_variance, binary, binary_figures, sweep
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucsketch.windows import CountWindow, PairLog
from tests.sketches.figures.oracles import expected_figures, sample, seeds, table_of

options = st.builds(
    Options,
    st.sampled_from([0.01, 0.1, 0.25, 1.0]),
    st.sampled_from([0, 0.3, 1, 2]),
    st.booleans(),
    st.sampled_from([0.01, 0.25, 1]),
)


def assert_agrees(table, raw, label, weight, options):
    found, expected = binary_figures(table, options), expected_figures(raw, label, weight, options)
    if "auc_lower" not in expected:
        assert found.pop("auc_upper") - found.pop("auc_lower") > 0.001
    # Its oracle integrates on a grid.
    assert found.pop("h_measure") == pytest.approx(expected.pop("h_measure"), abs=2e-5)
    assert found == pytest.approx(expected, rel=1e-9, abs=1e-12)
    assert auc_and_variance(table) == pytest.approx((expected["auc"], expected["auc_stderr"] ** 2))


@pytest.mark.parametrize(("weighted", "compiled"), [(False, binary.COMPILED), (False, False), (True, False)])
@given(seeds, st.integers(4, 120), options, st.sampled_from([1, 7, 10_000]))
def test_every_figure_agrees_with_its_oracle_however_the_table_is_sliced(
    weighted, compiled, seed, size, options, slice_rows
):
    raw, label, weight = sample(np.random.default_rng(seed), size, weighted)
    assume(1 < label.sum() < size - 1)
    with mock.patch.object(sweep, "SLICE_ROWS", slice_rows), mock.patch.object(binary, "COMPILED", compiled):
        table = ScoreTable.from_pairs(-raw if options.flipped else raw, label, weight)
        assert_agrees(table, raw, label, weight, options)


@pytest.mark.parametrize("weighted", [False, True])
@settings(max_examples=15)
@given(seeds, st.integers(20, 60), options)
def test_a_sliding_window_keeps_no_trace_of_what_has_left(weighted, seed, size, options):
    rng = np.random.default_rng(seed)
    raw, label, weight = sample(rng, 300, weighted)
    if weighted:
        weight[:100:3] *= 1e12
    pairs = Pairs(-raw if options.flipped else raw, label, np.zeros(300), weight=weight)
    log = PairLog()
    window = CountWindow(log, size, ranked=not weighted)
    while log.end < len(pairs):
        log.append(pairs[log.end : log.end + rng.integers(1, 50)])
        window.advance(log.end, 0)
        log.trim([window])
        table, held = window.table(), slice(max(log.end - size, 0), log.end)
        # While the huge weights are inside, it is the oracles that lose digits.
        if min(table.positives, table.negatives) > 1 and (held.start >= 100 or not weighted):
            assert_agrees(table, raw[held], label[held], weight[held] if weighted else None, options)
            assert weighted or binary_figures(table, options)["auc"] == window.auc


@given(seeds, st.sampled_from([6, 12, 30]))
def test_weights_far_apart_agree_with_exact_fractions(seed, decades):
    rng = np.random.default_rng(seed)
    score, weight = rng.integers(0, 8, 12), 10 ** rng.uniform(-decades, decades, 12)
    exact = np.array([Fraction(value) for value in weight])
    up, down = exact[:6] / exact[:6].sum(), exact[6:] / exact[6:].sum()
    won = (np.sign(score[:6, None] - score[6:]) + 1).astype(object) * Fraction(1, 2)
    auc = up @ won @ down
    variance = (((up * (won @ down - auc)) ** 2).sum() + ((down * (up @ won - auc)) ** 2).sum()) * 6 / 5
    precision = [exact[:6][score[:6] >= cut].sum() / exact[score >= cut].sum() for cut in score[:6]]
    found = binary_figures(table_of(score[:6], score[6:], weight), Options())
    assert found["auc"] == pytest.approx(float(auc), rel=1e-14, abs=0)
    assert found["average_precision"] == pytest.approx(float(up @ precision), rel=1e-14, abs=0)
    assert found["auc_stderr"] == pytest.approx(math.sqrt(variance), rel=1e-12, abs=1e-15)


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("digits", [4, 15])
def test_a_large_table_with_certain_and_wrong_scores(flipped, digits):
    rng = np.random.default_rng(1)
    raw = np.concatenate([[0, 1], rng.random(24_999).round(digits)])
    label = np.concatenate([[not flipped, flipped], rng.random(24_999) < 0.02 * raw[2:]])
    table = ScoreTable.from_pairs(-raw if flipped else raw, label)
    assert_agrees(table, raw, label, None, Options(0.6, 0.5, flipped))


@given(seeds, st.integers(10, 300))
def test_auc_is_the_exact_ratio_correctly_rounded_and_ks_is_scipys(seed, size):
    score, label, _ = sample(np.random.default_rng(seed), size, False)
    assume(0 < label.sum() < size)
    found = binary_figures(ScoreTable.from_pairs(score, label), Options())
    u = stats.mannwhitneyu(score[label], score[~label], method="asymptotic").statistic
    assert found["auc"] == float(Fraction(u) / int(label.sum() * (~label).sum()))
    assert found["ks"] == pytest.approx(stats.ks_2samp(score[label], score[~label], method="asymp").statistic)


@given(seeds)
def test_auc_stays_exact_when_the_comparisons_outnumber_what_floats_can_count(seed):
    up, down = np.random.default_rng(seed).integers(1, 10**10, (2, 20)).tolist()
    table = ScoreTable(np.arange(20.0), np.array(up, float), np.array(down, float), sum(up), sum(down))
    twice_won = sum(count * (2 * sum(down[:row]) + down[row]) for row, count in enumerate(up))
    assert binary_figures(table, Options())["auc"] == twice_won / (2 * sum(up) * sum(down))


@pytest.mark.parametrize("scale", [1e-30, 0.1, 1e30])
def test_equal_weights_change_nothing(scale):
    score, label, _ = sample(np.random.default_rng(2), 200, False)
    options = Options(threshold=0.5)
    weighted = binary_figures(ScoreTable.from_pairs(score, label, np.full(200, scale)), options)
    assert weighted == pytest.approx(binary_figures(ScoreTable.from_pairs(score, label), options), rel=1e-12)


def test_a_huge_weight_at_the_bottom_does_not_swamp_the_top():
    found = binary_figures(table_of([0.9, 0.7], [0.8, 0.1], [1e-30, 1e-30, 1e-30, 1e30]), Options(threshold=0.5))
    assert found["average_precision"] == pytest.approx((1 + 2 / 3) / 2)
    assert found["precision"] == pytest.approx(2 / 3)
    assert found["fpr"] == pytest.approx(1e-60, rel=1e-12, abs=0)


@given(seeds, st.integers(2, 12), options)
def test_any_mix_of_weights_gives_finite_figures_in_range(seed, size, options):
    rng = np.random.default_rng(seed)
    for _ in range(20):
        raw, label, _ = sample(rng, size, False)
        table = ScoreTable.from_pairs(-raw if options.flipped else raw, label, 10 ** rng.uniform(-30, 30, size))
        with np.errstate(all="raise"):
            found = binary_figures(table, options)
        assert all(math.isfinite(value) for value in found.values())
        ratios = {"lift_top_decile", "calibration_ratio"}
        shares = found.keys() - ratios - {"positives", "negatives", "gini", "log_loss", "partial_auc"}
        assert all(0 <= found[key] <= 1 for key in shares), found
        if "auc_lower" in found:
            assert found["auc_lower"] <= found["auc"] <= found["auc_upper"]


@pytest.mark.parametrize(
    ("positives", "negatives", "auc", "lower", "upper"),
    [
        ([7, 8, 9], [1, 2, 3, 4], 1, 0.025 ** (1 / 3), 1),
        ([1, 2, 3, 4], [7, 8, 9], 0, 0, 1 - 0.025 ** (1 / 3)),
        ([5] * 3, [5] * 4, 0.5, 0.025 ** (1 / 3) / 2, 1 - 0.025 ** (1 / 3) / 2),
    ],
)
@pytest.mark.parametrize("weight", [None, [0.1] * 7])
def test_a_window_without_variance_still_has_a_wide_interval(positives, negatives, auc, lower, upper, weight):
    found = binary_figures(table_of(positives, negatives, weight), Options())
    assert (found["auc"], found["auc_stderr"]) == (auc, 0)
    assert (found["auc_lower"], found["auc_upper"]) == pytest.approx((lower, upper))


def test_a_perfect_window_that_rests_on_one_heavy_pair_is_worth_one_comparison():
    found = binary_figures(table_of([7, 8, 9], [1, 2, 3], [1e12, 1, 1, 0.1, 0.2, 0.3]), Options())
    assert (found["auc"], found["auc_lower"]) == (1, pytest.approx(0.025))


def test_undefined_figures_are_left_out():
    options = Options(threshold=0.9)
    assert binary_figures(table_of([], []), options) == {"positives": 0, "negatives": 0}
    one_class = binary_figures(table_of([], [0.2, 0.7]), options)
    assert set(one_class) == {"positives", "negatives", "prevalence", "brier", "log_loss", "calibration_error", "fpr"}
    assert auc_and_variance(table_of([], [0.2, 0.7])) is None
    assert auc_and_variance(table_of([0.5], [0.2, 0.7])) is None
    assert "tpr" not in binary_figures(table_of([0.5], [0.2]), Options())


@pytest.mark.parametrize("raw", [1.0000001, -1e-300, 1e308])
@pytest.mark.parametrize("sign", [1, -1])
def test_one_score_outside_the_unit_interval_ends_the_probability_figures(raw, sign):
    found = binary_figures(table_of([sign * raw], [sign * 0.5]), Options(flipped=sign < 0))
    assert "auc" in found
    assert not found.keys() & {"brier", "log_loss", "calibration_error"}


@pytest.mark.parametrize("key", FIGURES)
def test_a_figure_asked_for_alone_is_the_same(key):
    table, options = table_of([0.9, 0.5, 0.3], [0.5, 0.1]), Options(threshold=0.4)
    everything = binary_figures(table, options)
    assert binary_figures(table, options, [key]) == {
        name: value for name, value in everything.items() if name in (key, "positives", "negatives")
    }


@given(seeds, st.lists(st.tuples(st.integers(0, 30), st.booleans()), min_size=1, max_size=5))
def test_merged_tables_equal_the_table_of_the_union(seed, shapes):
    rng = np.random.default_rng(seed)
    parts = [sample(rng, size, weighted) for size, weighted in shapes]
    merged = ScoreTable.merge([ScoreTable.from_pairs(*part) for part in parts])
    score, label = (np.concatenate([part[column] for part in parts]) for column in (0, 1))
    weight = np.concatenate([np.ones(len(s)) if w is None else w for s, _, w in parts])
    union = ScoreTable.from_pairs(score, label, weight if any(weighted for _, weighted in shapes) else None)
    for field in ScoreTable.__slots__:
        assert getattr(merged, field) == pytest.approx(getattr(union, field)), field


def test_merging_no_tables_gives_an_empty_one():
    assert binary_figures(ScoreTable.merge([]), Options()) == {"positives": 0, "negatives": 0}
