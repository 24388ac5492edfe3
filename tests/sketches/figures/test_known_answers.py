"""Worked examples, faults that other tools have had, and published figures for real data."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from aucsketch.figures import FIGURES, Options, auc_and_variance, binary_figures, champion_figures, score_bands
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from tests.sketches.figures.oracles import table_of
from tests.support.outside import ROOT, shared_data


@pytest.mark.parametrize(
    ("positives", "negatives", "expected"),
    [
        pytest.param([0.92, 0.7, 0.3], [0.85, 0.6, 0.2], {"auc": 6 / 9}, id="three a side"),
        pytest.param([0.95, 0.85, 0.78, 0.55], [0.9, 0.78, 0.6, 0.4, 0.3, 0.1], {"auc": 18.5 / 24}, id="one tie"),
        pytest.param([0.25], [0.25, 0.5], {"auc": 0.25}, id="a tie is worth half"),
        pytest.param([], [0.2, 0.7], {"auc": None}, id="one class"),
        pytest.param([2e-12], [1e-12], {"auc": 1}, id="close scores"),
        pytest.param([60], [50], {"auc": 1}, id="large scores"),
        pytest.param([0.0], [-0.0], {"auc": 0.5}, id="signed zeros tie"),
        pytest.param(range(65_536, 131_072), range(65_536), {"auc": 1}, id="2^32 comparisons"),
        pytest.param([0.5], [0.5] * 3, {"average_precision": 0.25}, id="precision is a step sum"),
        pytest.param([5, 3], [4, 2, 1], {"partial_auc_raw": 0.125, "partial_auc": pytest.approx(5 / 7)}, id="cut area"),
        pytest.param([0.5], [0.1, 0.9], {"auc": 0.5, "auc_stderr": None, "auc_lower": None}, id="a lone positive"),
    ],
)
def test_small_cases(positives, negatives, expected):
    found = binary_figures(table_of(positives, negatives), Options(max_fpr=0.25))
    assert {key: found.get(key) for key in expected} == expected


def test_two_normal_samples_plain_and_rounded():
    rng = np.random.default_rng(31)
    up, down = rng.normal(1, 1, 300), rng.normal(0, 1, 700)
    found = binary_figures(table_of(up, down), Options())
    assert (found["auc"], found["gini"]) == pytest.approx((0.7694, 0.5388), abs=5e-5)
    rounded = table_of(np.round(up * 2) / 2, np.round(down * 2) / 2)
    assert rounded.positive @ rounded.negative == 22_880
    assert binary_figures(rounded, Options())["auc"] == pytest.approx(0.7640, abs=5e-5)


def test_two_perfect_replicas_are_not_perfect_together():
    assert binary_figures(ScoreTable.merge([table_of([0.4], [0.1]), table_of([0.9], [0.6])]), Options())["auc"] == 0.75


def table_from(rows, score="score", weight=None):
    weights = None if weight is None else rows[weight].to_numpy(float)
    return ScoreTable.from_pairs(rows[score].to_numpy(float), rows.label.to_numpy(bool), weights)


@pytest.mark.parametrize(
    ("name", "auc", "average_precision"),
    [
        ("census.csv.gz", 0.904035097880, 0.884078921792),
        ("lending_club.csv", 0.742807396485, 0.134095295936),
        ("asah.csv", 0.731368563686, 0.685620923172),
        ("elec2.csv.gz", 0.782703329509, 0.775741594294),
        ("weather.csv.gz", 0.823067716714, 0.672759296575),
    ],
)
def test_whole_files(name, auc, average_precision):
    found = binary_figures(table_from(pd.read_csv(shared_data(name))), Options())
    assert (found["auc"], found["average_precision"]) == pytest.approx((auc, average_precision), abs=1e-12)


def test_loans_get_a_band_for_each_sub_grade():
    loans = pd.read_csv(shared_data("lending_club.csv"))
    grades = loans.groupby("score").label.agg(["size", "sum"])[::-1]
    bands = score_bands(table_from(loans), Options())
    assert [(band.lower, band.count, band.positives) for band in bands] == list(grades.itertuples(name=None))
    assert len(bands) == 35


def test_loans_by_term_and_by_amount():
    loans = pd.read_csv(shared_data("lending_club.csv"))
    tables = [table_from(rows) for _, rows in loans.groupby("term")] + [table_from(loans, weight="amount")]
    found = [binary_figures(table, Options())["auc"] for table in tables]
    assert found == pytest.approx([0.754463588876, 0.721651940271, 0.750570387808], abs=1e-12)


# The aSAH data are from Turck et al. 2010, and the expected values from the R package pROC.
@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        ("wfns", (0.823678861788618, 0.00146991470882363, 0.0334417344173442, 0.649693339038653)),
        ("ndka", (0.611957994579946, 0.0031908105493913, 0.0107046070460705, 0.530024247610897)),
        ("s100b", (0.731368563685637, 0.00266868245717244, 0.0327574525745257, 0.646091855655399)),
    ],
)
def test_asah_markers(marker, expected):
    table = table_from(pd.read_csv(shared_data("asah.csv")), marker)
    found = binary_figures(table, Options())
    ours = (found["auc"], found["auc_stderr"] ** 2, found["partial_auc_raw"], found["partial_auc"])
    assert ours == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("markers", "covariance", "z", "p"),
    [
        (("wfns", "s100b"), 0.00119615567376754, 2.20898359144091, 0.0271757822291882),
        (("wfns", "ndka"), -0.000532967856762438, 2.79777591868904, 0.00514557970691098),
        (("ndka", "s100b"), -0.000756164938056579, -1.39077002573558, 0.164295175223054),
    ],
)
def test_asah_paired_tests(markers, covariance, z, p):
    rows = pd.read_csv(shared_data("asah.csv"))
    label, time, key = rows.label.to_numpy(bool), np.zeros(len(rows)), rows.id.to_numpy(np.uint64) + 1
    first, second = (Pairs(rows[marker].to_numpy(float), label, time, key=key) for marker in markers)
    found = champion_figures(first, second)
    difference = found["champion_auc_difference"]
    our_z = np.copysign(stats.norm.isf(found["champion_p_value"] / 2), difference)
    variances = sum(auc_and_variance(table_from(rows, marker))[1] for marker in markers)
    ours = ((variances - (difference / our_z) ** 2) / 2, our_z, found["champion_p_value"])
    assert ours == pytest.approx((covariance, z, p), rel=1e-10, abs=0)
    assert champion_figures(first, first) == {
        "champion_shared_ids": 113,
        "champion_auc_difference": 0,
        "champion_p_value": 1,
    }


def test_the_manual_explains_every_figure():
    manual = (ROOT / "docs/reference/metrics.md").read_text()
    assert [key for key in FIGURES if f"`{key}`" not in manual] == []
