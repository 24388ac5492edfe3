import msgspec
import numpy as np
import pytest

from aucsketch.features.binning import MISSING, MOST_CATEGORIES, OTHER, WIDTH, Binning


def column(*cells):
    """As the decoder gives it."""
    numbers = np.array([cell if isinstance(cell, int | float) else np.nan for cell in cells], float)
    words = [cell if isinstance(cell, str) else None for cell in cells]
    distinct = list(dict.fromkeys(words))
    return numbers, (distinct, np.array([distinct.index(word) for word in words], np.int32))


def test_numbers_keep_their_order_and_fill_the_bins_evenly():
    values = np.sort(np.random.default_rng(1).standard_normal(20_000) * 1e-3 + 1.7e9)
    codes = Binning.of(values[::10]).bin(values).astype(int)
    assert (np.diff(codes) >= 0).all()
    assert np.bincount(codes).max() < 1100


@pytest.mark.parametrize(
    "sample", [np.arange(-10.0, 10).repeat(50), np.arange(-10.5, 9).repeat(50), [1.7e308, -5e-324]]
)
def test_tied_and_extreme_values_have_bins_of_their_own(sample):
    binning, distinct = Binning.of(np.array(sample)), np.unique(sample)
    assert len(set(binning.bin(distinct))) == len(distinct)
    assert len(binning.table) // 8 < OTHER


def test_whatever_is_no_finite_number_is_missing_in_a_numeric_feature():
    binning = Binning.of(*column(*range(50), *["n/a"] * 100))
    assert (binning.kind, binning.values) == ("numeric", 50)
    assert binning.bin(*column("7", None, np.inf, -np.inf, np.nan)).tolist() == [MISSING] * 5


def test_a_code_is_one_category_as_a_number_or_as_text():
    binning = Binning.of(*column(*[2134, "90210", 0, "web", "true"] * 3, "rare"), kind="category")
    alike = [(2134, "2134", "02134", "2134.0"), (90210, "90210"), (0, -0.0, "0"), ("web",), ("true", "True")]
    codes = [set(binning.bin(*column(*cells))) for cells in alike]
    assert sorted(code for found in codes for code in found) == [0, 1, 2, 3, 4]
    assert binning.bin(*column("rare", "Web", 7, "\ud800", None, "")).tolist() == [OTHER] * 4 + [MISSING] * 2
    assert binning.bin(np.array([np.nan]), (["web"], np.array([-1], np.int32))).tolist() == [MISSING]
    assert b"web" not in msgspec.msgpack.encode(binning)


def test_only_the_commonest_categories_are_kept():
    binning = Binning.of(*column(*[f"c{number}" for number in range(100) for _ in range(3 + number)]))
    codes = binning.bin(*column(*[f"c{number}" for number in range(100)]))
    assert binning.kind == "category"
    assert (codes == OTHER).tolist() == [True] * (100 - MOST_CATEGORIES) + [False] * MOST_CATEGORIES


@pytest.mark.parametrize("kind", [None, "numeric", "category"])
def test_a_sample_without_values_still_tells_what_is_missing(kind):
    binning = Binning.of(np.full(5, np.nan), kind=kind)
    assert binning.values == 0
    assert (binning.bin(np.array([1.0, np.nan])) == MISSING).tolist() == [False, True]
    assert len(binning.bin(np.empty(0))) == 0


@pytest.mark.parametrize("factor", [0.001, 1, 2.2, 100])
def test_the_typical_size_follows_a_change_of_unit(factor):
    values = 500 * np.random.default_rng(2).lognormal(size=2000) * (np.arange(2000) % 3 > 0)
    binning = Binning.of(values)
    counts = np.bincount(binning.bin(values * factor), minlength=WIDTH).astype(float)
    assert binning.typical_size(counts) == pytest.approx(500 * factor, rel=0.15)
