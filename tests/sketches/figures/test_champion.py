import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from aucsketch.figures import CHAMPION_FIGURES, Options, champion_figures
from aucsketch.pairs import Pairs
from tests.sketches.figures.oracles import at_top_share, mean_and_variance, placements, sample, seeds


def pairs(score, label, key=None, weight=None):
    key = np.arange(1, len(score) + 1) if key is None else key
    return Pairs(
        np.array(score, float), np.array(label, bool), np.zeros(len(score)), None, weight, np.array(key, np.uint64)
    )


@given(seeds, st.integers(30, 120), st.sampled_from([None, 1e-25, 1, 1e25]))
def test_overlapping_shuffled_windows_agree_with_brute_force(seed, size, scale):
    rng = np.random.default_rng(seed)
    ours, label, weight = sample(rng, size, scale is not None)
    theirs = (ours + rng.normal(0, 0.3, size)).round(1)
    shared = slice(5, -5)
    assume(1 < label[shared].sum() < size - 11)
    key = rng.integers(1, 2**64, size, np.uint64)
    scaled = None if scale is None else weight * scale
    challenger, champion = pairs(ours, label, key, scaled)[5:], pairs(theirs, label, key, scaled)[:-5]
    found = champion_figures(challenger, champion[rng.permutation(size - 5)], Options(alert_rate=0.2))

    rest = label[shared], np.ones(size - 10) if weight is None else weight[shared]
    gains = [a - b for a, b in zip(placements(ours[shared], *rest), placements(theirs[shared], *rest), strict=True)]
    difference, variance = mean_and_variance(*gains, *rest)
    assume(variance > 1e-20)
    lower, upper = np.clip(stats.norm.interval(0.95, difference, variance**0.5), -1, 1)
    our_top, their_top = (at_top_share(score[shared], *rest, 0.2) for score in (ours, theirs))
    assert found.keys() == CHAMPION_FIGURES
    assert found == pytest.approx(
        {
            "champion_shared_ids": size - 10,
            "champion_auc_difference": difference,
            "champion_difference_lower": lower,
            "champion_difference_upper": upper,
            "challenger_recall_at_alert_rate": our_top[0],
            "challenger_precision_at_alert_rate": our_top[1],
            "champion_recall_at_alert_rate": their_top[0],
            "champion_precision_at_alert_rate": their_top[1],
            "champion_p_value": 2 * stats.norm.sf(abs(difference) / variance**0.5),
        }
    )


def test_pairs_without_ids_are_not_shared():
    anonymous = pairs([0.9, 0.1], [1, 0], [0, 0])
    keyless = Pairs(anonymous.score, anonymous.label, anonymous.time)
    for one in (anonymous, keyless, anonymous[:0]):
        assert champion_figures(one, one) == {"champion_shared_ids": 0}
        assert champion_figures(one, pairs([0.9, 0.1], [1, 0])) == {"champion_shared_ids": 0}


def test_a_repeated_id_counts_by_its_latest_pair_and_a_disputed_label_not_at_all():
    challenger = pairs([0.0, 0.5, 0.9, 0.95], [1, 0, 1, 0], [1, 2, 1, 3])
    champion = pairs([0.1, 0.5, 0.7], [1, 0, 1], [1, 2, 3])
    assert champion_figures(challenger, champion) == {"champion_shared_ids": 2, "champion_auc_difference": 1}


def test_one_class_has_no_difference():
    assert champion_figures(pairs([1, 2], [1, 1]), pairs([2, 1], [1, 1])) == {"champion_shared_ids": 2}


def test_a_difference_without_variance_claims_no_certainty():
    found = champion_figures(pairs([3, 4, 1, 2], [1, 1, 0, 0]), pairs([5, 5, 5, 5], [1, 1, 0, 0]))
    assert found == {"champion_shared_ids": 4, "champion_auc_difference": 0.5}


@given(seeds)
def test_rounding_in_the_weights_is_no_evidence(seed):
    rng = np.random.default_rng(seed)
    label, weight = np.arange(200) % 2, rng.lognormal(0, 2, 200)
    first, second = (pairs(label + rng.random(200), label, weight=weight) for _ in range(2))
    found = champion_figures(first, second)
    assert (found["champion_auc_difference"], found["champion_p_value"]) == (0, 1)
