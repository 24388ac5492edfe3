from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucsketch.figures.slices import Tagged, find_slices
from aucsketch.pairs import Pairs
from tests.support import questions
from tests.support.questions import broken_in, sound

sample = partial(questions.sample, count=20_000, fields=5, rate=0.2)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def named(later, reference):
    return [each.where for each in find_slices(later, reference).slices]


@pytest.mark.parametrize("where", [((1, 2),), ((0, 3), (4, 1))])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_broken_slice_is_named_with_its_exact_figures(rng, where, weighted):
    later, reference = sample(rng, auc=broken_in(where, 0.55)), sample(rng, auc=sound)
    for each in (later, reference) if weighted else ():
        each.pairs.weight = rng.uniform(0.2, 3, 20_000)
    (found,) = find_slices(later, reference).slices
    own, earlier = later.pairs[later.within(where)], reference.pairs[reference.within(where)]
    assert (found.where, found.pairs) == (where, len(own))
    assert found.auc == pytest.approx(roc_auc_score(own.label, own.score, sample_weight=own.weight))
    expected = roc_auc_score(earlier.label, earlier.score, sample_weight=earlier.weight)
    assert found.reference_auc == pytest.approx(expected)
    assert found.share_of_drop > 0.6


@pytest.mark.parametrize(("auc", "fell"), [(0.85, False), (0.7, True)])
def test_nothing_is_named_where_nothing_or_everything_fell(rng, auc, fell):
    search = find_slices(sample(rng, auc=lambda _: auc), sample(rng, auc=sound))
    assert (search.slices, search.fell, search.tried) == ([], fell, 5 * 4 + 10 * 16)


def test_a_slice_that_was_always_weak_or_only_missed_a_rise_is_not_named(rng):
    weak = broken_in([(0, 0)])
    assert named(sample(rng, auc=weak), sample(rng, auc=weak)) == []
    assert named(sample(rng, auc=weak), sample(rng, auc=lambda _: 0.65)) == []


def test_two_faults_are_both_named_and_share_the_drop(rng):
    later = sample(rng, auc=lambda codes: np.where((codes[2] == 1) | (codes[2] == 3), 0.6, 0.85))
    found = find_slices(later, sample(rng, auc=sound)).slices
    assert {each.where for each in found} == {((2, 1),), ((2, 3),)}
    assert sum(each.share_of_drop for each in found) == pytest.approx(1, abs=0.1)


def test_versions_on_other_scales_are_no_fall(rng):
    later = sample(rng, auc=broken_in([(3, 0)]))
    scale = (later.fields[0] == 1).astype(int)
    later.pairs.score[scale == 1] *= 100
    assert named(replace(later, scale=scale), sample(rng, auc=sound)) == [((3, 0),)]


def test_a_value_that_the_reference_never_had_is_compared_with_all_of_it(rng):
    reference = sample(rng, auc=sound)
    reference.fields[1][:] %= 3
    (found,) = find_slices(sample(rng, auc=broken_in([(1, 3)])), reference).slices
    assert (found.where, found.reference_auc) == (((1, 3),), None)


@pytest.mark.parametrize(("change", "where"), [({"noise": 1.5}, []), ({"lost": 1}, []), ({"lost": 0.9}, [((0, 20),)])])
def test_the_bins_of_an_input_are_not_blamed_for_ranking_poorly_within(rng, change, where):
    assert named(questions.with_inputs(rng, 20_000, **change), questions.with_inputs(rng, 20_000)) == where


def test_a_field_that_repeats_another_or_never_varies_adds_nothing(rng):
    later, reference = sample(rng, auc=broken_in([(0, 2)])), sample(rng, auc=sound)
    for each in (later, reference):
        each.fields.extend([each.fields[0], np.zeros(20_000, int), np.arange(20_000)])
    assert named(later, reference) == [((0, 2),)]


def test_one_value_among_hundreds_is_found(rng):
    later, reference = (sample(rng, auc=auc, values=200) for auc in (broken_in([(2, 150)], 0.2), sound))
    assert named(later, reference) == [((2, 150),)]


def test_several_classes(rng):
    def side(broken):
        label, fields = rng.integers(0, 3, 5000), list(rng.integers(0, 4, (3, 5000)))
        score = rng.standard_normal((5000, 3)) + np.eye(3)[label] * np.where(fields[1] == broken, 0, 1.5)[:, None]
        return Tagged(Pairs(score, label, np.zeros(5000)), fields)

    assert named(side(2), side(None)) == [((1, 2),)]


@pytest.mark.parametrize(("count", "fields"), [(0, 2), (1, 2), (30, 2), (5000, 0)])
def test_too_little_to_go_on_names_nothing(rng, count, fields):
    search = find_slices(sample(rng, count=count, fields=fields, auc=sound), sample(rng, fields=fields, auc=sound))
    assert (search.slices, search.tried) == ([], 0)
