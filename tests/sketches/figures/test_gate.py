import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucsketch.figures.gate import Comparison, compare
from aucsketch.pairs import Pairs
from tests.support.questions import arm


def wins(pairs):
    return (np.sign(pairs.score[pairs.label, None] - pairs.score[~pairs.label]) + 1) / 2


def delong(table):
    return sum(table.mean(axis).var(ddof=1) / table.shape[1 - axis] for axis in (0, 1))


def test_the_variance_is_delongs_split_and_paired():
    rng = np.random.default_rng(0)
    one, other = arm(rng, 900, 0.8), arm(rng, 700, 0.7)
    split = compare(one, other, paired=False)
    assert split.difference == pytest.approx(wins(one).mean() - wins(other).mean())
    assert split.variance == pytest.approx(delong(wins(one)) + delong(wins(other)))
    twin = Pairs((one.score + rng.standard_normal(900)).round(1), one.label, one.time)
    assert compare(one, twin, paired=True).variance == pytest.approx(delong(wins(one) - wins(twin)))


def test_the_verdict_follows_the_confidence_sequence():
    radius = math.sqrt(1e-4 * 1.25 * math.log(500))
    assert Comparison(0.01, 1e-4, 500).interval == pytest.approx((0.01 - radius, 0.01 + radius))
    ends = (radius - 0.019, radius - 0.021, 0.001 - radius, -0.001 - radius)
    assert [Comparison(each, 1e-4, 500).verdict(0.02) for each in ends] == ["pass", "wait", "wait", "fail"]


def test_few_pairs_never_pass_however_well_they_agree():
    pairs = arm(np.random.default_rng(1), 4000, 0.85)
    verdicts = [compare(pairs[:count], pairs[:count], paired=True).verdict(0.02) for count in (100, 500, 4000)]
    assert verdicts == ["wait", "wait", "pass"]
    pairs.weight = np.where(np.arange(4000) < 50, 1e6, 1.0)
    assert compare(pairs, pairs, paired=True).interval is None
    assert compare(pairs[pairs.label], pairs, paired=False) is None


def test_copies_within_a_group_are_no_new_evidence():
    rng = np.random.default_rng(2)
    one, other, copies = arm(rng, 1000, 0.8), arm(rng, 1000, 0.8), np.arange(1000).repeat(10)
    one.group, other.group = np.arange(1, 2001, dtype=np.uint64).reshape(2, -1)
    grouped = compare(one[copies], other[copies], paired=False)
    assert grouped.variance == pytest.approx(compare(one, other, paired=False).variance, rel=0.02)


def test_several_classes_are_compared_by_their_mean_auc_with_its_true_spread():
    rng = np.random.default_rng(3)

    def side():
        label = rng.integers(0, 3, 300)
        score = np.exp(rng.standard_normal((300, 3)) + np.eye(3)[label])
        return Pairs(score / score.sum(axis=1, keepdims=True), label, np.zeros(300))

    one, other = side(), side()
    aucs = [roc_auc_score(each.label, each.score, multi_class="ovr") for each in (one, other)]
    assert compare(one, other, paired=False).difference == pytest.approx(aucs[0] - aucs[1])
    found = [compare(side(), side(), paired=False) for _ in range(300)]
    spread = np.var([each.difference for each in found])
    assert np.mean([each.variance for each in found]) == pytest.approx(spread, rel=0.2)
