from dataclasses import replace

import msgspec
import numpy as np
import pytest

from aucsketch.cohorts.cohort import Cohort
from aucsketch.cohorts.pooling import pool
from aucsketch.cohorts.profile import Profile
from aucsketch.drift.early import Early
from aucsketch.drift.goal import Goal
from tests.benchmarks.chargebacks import DAY, FIRST_DAY, WAIT, Traffic, Watcher, simulate_day

USUAL = Traffic(payments=2000, prevalence=0.1, weekly_versions=True)
FALLEN = replace(USUAL, auc=0.8)


def live(rng, watcher, days, traffic=USUAL, every=3):
    """Go on for some days. Gives each look that brought a change, or else the last look."""
    looks = []
    for left in reversed(range(days)):
        watcher.add(simulate_day(rng, round((watcher.now - FIRST_DAY) / DAY), traffic))
        if left % every == 0:
            looks.append(watcher.look())
    return [look for look in looks if look.change] or looks[-1:]


def healthy(rng, days):
    watcher = Watcher()
    (look,) = live(rng, watcher, days, every=30)
    assert look.change is None
    return watcher


def test_a_bad_retrain_fires_in_days_and_a_rollback_clears_it(rng, restored):
    watcher = healthy(rng, 98)
    (fired,) = live(rng, watcher, 18, FALLEN)
    assert fired.change.kind == "fire"
    assert fired.change.onset == pytest.approx(FIRST_DAY + 98 * DAY, abs=2 * DAY)
    assert fired.change.drop == pytest.approx(0.1, abs=0.04)
    assert fired.change.versions[0] == "v14"
    watcher.early = restored(watcher.early)
    assert [look.change.kind for look in live(rng, watcher, 36)] == ["clear"]
    assert live(rng, watcher, 90, every=10)[0].change is None


@pytest.mark.parametrize("change", [{"prevalence": 0.2}, {"prevalence": 0.05}, {"slowness": 0.5}, {"slowness": 1.5}])
def test_other_prevalence_or_label_speed_is_no_fall(rng, change):
    watcher = Watcher(Goal())
    live(rng, watcher, 25, every=25)
    (look,) = live(rng, watcher, 130, replace(USUAL, **change), every=5)
    assert (look.change, look.unarmed) == (None, None)


def test_an_outage_of_labels_is_no_recovery(rng):
    watcher, cut_off = healthy(rng, 70), replace(FALLEN, outage=(95, 125))
    assert [look.change.kind for look in live(rng, watcher, 65, cut_off)] == ["fire"]


def test_one_look_after_a_backfill_sees_what_many_looks_do():
    found = []
    for every in (2, 1000):
        rng, watcher = np.random.default_rng(1), Watcher(Goal())
        live(rng, watcher, 40, every=every)
        live(rng, watcher, 20, FALLEN, every=every)
        found.append((watcher.early.reference, watcher.early.firing, watcher.look().evidence))
    assert found[0] == found[1]
    assert found[0][1]


def test_wrong_labels_fire_and_taking_them_back_clears(rng):
    watcher = healthy(rng, 80)
    day = watcher.open_days[-3]
    wrong = day.score.argsort()[:30]
    known = np.append(day.arrival, day.time[wrong] + DAY)
    watcher.open_days[-3] = replace(day, fraud=np.append(day.fraud, wrong), label_time=known, arrival=known)
    assert watcher.look().change.onset == pytest.approx(day.start, abs=2 * DAY)
    watcher.open_days[-3] = day
    assert watcher.look().change.kind == "clear"


def test_of_two_versions_that_serve_together_the_bad_one_is_blamed(rng):
    watcher, change = healthy(rng, 70), None
    for number in range(70, 90):
        watcher.add(replace(simulate_day(rng, number, USUAL), version="steady"))
        watcher.add(replace(simulate_day(rng, number, replace(USUAL, auc=0.7)), version="canary"))
        change = change or watcher.look().change
    assert change.versions == ["canary"]


def test_a_reset_forgets_the_evidence_and_keeps_the_reference(rng):
    watcher = healthy(rng, 70)
    live(rng, watcher, 21, FALLEN)
    assert watcher.early.reset(watcher.now).kind == "clear"
    look = watcher.look()
    assert (look.change, look.unarmed, look.evidence) == (None, None, 0)
    assert live(rng, watcher, 21, FALLEN)[0].change.onset >= FIRST_DAY + 91 * DAY


def test_it_says_why_it_is_not_armed_and_until_when(rng):
    watcher = Watcher()
    assert watcher.look().unarmed.ready_at is None
    unarmed = live(rng, watcher, 20)[0].unarmed
    assert (unarmed.reason, unarmed.ready_at) == ("its reference takes the first 60 days", FIRST_DAY + 60 * DAY)
    assert live(rng, watcher, 39)[0].unarmed
    assert not live(rng, watcher, 1)[0].unarmed

    watcher, rare = Watcher(Goal()), Traffic(payments=3000)
    unarmed = live(rng, watcher, 30, rare)[0].unarmed
    assert "of the 500 positive labels" in unarmed.reason
    live(rng, watcher, 40, rare, every=40)
    assert watcher.early.reference.end == pytest.approx(unarmed.ready_at, abs=7 * DAY)


def test_a_new_reference_starts_at_since(rng):
    watcher = healthy(rng, 30)
    watcher.early, watcher.goal = Early(since=watcher.now), Goal()
    assert live(rng, watcher, 70, FALLEN)[0].change is None
    assert watcher.early.reference.start == FIRST_DAY + 30 * DAY


def test_the_reference_outlives_its_cohorts_and_can_be_shared(rng, restored):
    watcher = healthy(rng, 120)
    first = watcher.cohorts[:30]
    expected = pool(cohort.tally(WAIT) for cohort in first)
    del watcher.cohorts[:20]
    assert watcher.early.reference_tally(watcher.cohorts, WAIT, watcher.now) == expected
    live(rng, watcher, 30, every=30)
    reference, watcher.early = restored(watcher.early.reference), Early()
    assert reference.final
    assert len(msgspec.msgpack.encode(reference)) < 2000
    watcher.early.adopt(reference)
    first += watcher.cohorts[10:40]
    del watcher.cohorts[:40]
    assert watcher.early.reference_tally([], WAIT, watcher.now) == pool(c.tally(WAIT) for c in first)
    assert live(rng, watcher, 18, FALLEN)[0].change.kind == "fire"


def test_a_reference_that_stopped_young_judges_only_young_cohorts(rng):
    watcher = Watcher(Goal(0, 0, 14 * DAY))
    live(rng, watcher, 16, every=16)
    watcher.early.adopt(watcher.early.reference)
    assert live(rng, watcher, 120, every=10)[0].change is None


@pytest.mark.parametrize("traffic", [USUAL, FALLEN])
def test_the_projection_foretells_the_matured_auc(rng, traffic):
    watcher = healthy(rng, 100)
    live(rng, watcher, 30, traffic, every=30)
    projection = watcher.look().projection
    live(rng, watcher, 90, traffic, every=90)
    matured = pool(c.tally(WAIT) for c in watcher.cohorts if projection.start <= c.start < projection.end)
    assert projection.lower < matured.auc < projection.upper < projection.lower + 0.1
    assert projection.auc == pytest.approx(matured.auc, abs=0.025)


@pytest.mark.parametrize("day", [97, 98, 99, 101])
def test_a_fall_is_put_down_to_a_version_only_if_it_begins_with_it(rng, day):
    watcher = healthy(rng, day)
    (_,) = live(rng, watcher, 18, replace(USUAL, auc=0.7))
    assert watcher.early.began_with == ("v14" if day == 98 else None)


def test_after_an_onset_no_healthy_day_is_projected(rng):
    """So few positives that the latest 400 reach back to well before the fall."""
    watcher, usual = Watcher(Goal()), Traffic(payments=2000, prevalence=0.024)
    live(rng, watcher, 120, usual, every=120)
    live(rng, watcher, 19, replace(usual, auc=0.78), every=19)
    projection = watcher.look().projection
    assert projection.start == pytest.approx(FIRST_DAY + 120 * DAY, abs=2 * DAY)
    assert projection.lower < 0.78 < projection.upper
    assert projection.auc < 0.83


def test_a_fall_that_hits_only_the_quickest_labels_is_not_projected_onto_all(rng):
    watcher = healthy(rng, 100)
    for number in range(100, 130):
        day = simulate_day(rng, number, USUAL)
        lateness = np.log((day.label_time - day.time[day.fraud]) / DAY / 25) / 0.8
        day.score[day.fraud] -= np.maximum(0.7 - 0.4 * lateness, 0) * 10.0 ** (number // 7 % 3)
        watcher.add(day)
    projection = watcher.look().projection
    live(rng, watcher, 90, every=90)
    matured = pool(c.tally(WAIT) for c in watcher.cohorts if projection.start <= c.start < projection.end)
    assert projection.auc == pytest.approx(matured.auc, abs=0.03)


def test_the_deepest_drop_follows_a_second_fall(rng):
    watcher = healthy(rng, 100)
    live(rng, watcher, 21, FALLEN)
    live(rng, watcher, 30, replace(USUAL, auc=0.55), every=10)
    # The fall is 0.35, and about 0.03 of it could be the luck of 400 positives.
    assert watcher.early.deepest == pytest.approx(0.32, abs=0.04)


@pytest.mark.parametrize("auc", [0.5, 1.0])
def test_instant_labels_with_tied_or_perfect_scores_can_be_watched(auc):
    def cohort(hour, positive_score):
        positives = np.full(20, positive_score)
        profile = Profile.of(np.sort(np.append(np.zeros(180), positives)), positives, np.zeros(20), 600.0)
        return Cohort("v", hour * 3600.0, (hour + 1) * 3600.0, [], profile)

    early, settings = Early(), (600.0, Goal(0, 0, 10 * 3600), 0.02, 90 * DAY)
    cohorts = [cohort(hour, auc - 0.5) for hour in range(40)]
    assert early.look(cohorts, 40 * 3600, *settings).change is None
    cohorts += [cohort(hour, -1.0) for hour in range(40, 44)]
    assert early.look(cohorts, 44 * 3600, *settings).change.onset == 40 * 3600


def test_the_projection_does_not_creep_up_between_batches_of_labels(rng):
    watcher, monthly = Watcher(), replace(USUAL, monthly=True, stamped_on_arrival=True)
    soon = live(rng, watcher, 120, monthly, every=120)[0].projection
    late = live(rng, watcher, 25, monthly, every=25)[0].projection
    assert (late.end, late.auc) == (soon.end, pytest.approx(soon.auc, abs=0.003))
