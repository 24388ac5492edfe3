"""A reference with no config: drafts for a quiet model, and the spans that none is learned from."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri
from sklearn.metrics import roc_auc_score

import aucwatch
from aucsketch.pairs import Pairs
from tests.support.drifting import cuts, simulate
from tests.support.outside import ROOT
from tests.support.quiet import A_DAY, FALLS_ON, START, frame_of, quiet_pairs, weekly_versions


def auc_of(pairs):
    return pytest.approx(roc_auc_score(pairs.label, pairs.score), abs=1e-12)


def size_of(reference):
    return reference.positives + reference.negatives


def test_a_quiet_model_is_watched_within_a_month_and_ends_with_the_usual_reference(rig, rng):
    watched, pairs, margins = rig(), quiet_pairs(rng, 260), []
    for start, stop in (0, 30), (30, 120), (120, 260):
        watched.send(pairs[start * A_DAY : stop * A_DAY])
        [status], reference = watched.references(), watched.signals.references.of("m", "").reference
        assert (status.auc, status.warnings) == (auc_of(pairs[: size_of(reference)]), [])
        assert (watched.firing()["sequential"], watched.firing()["level"]) == (False, False)
        margins.append(status.margin)
    assert margins == sorted(margins, reverse=True)
    assert (size_of(reference), status.progress) == (50_000, 1)


def test_a_fall_on_day_90_pages_and_stays_out_of_the_reference(rng):
    pairs = quiet_pairs(rng, 365, 0.1)
    report = aucwatch.replay(frame_of(pairs)).to_dict()
    [incident], [reference] = report["incidents"], report["references"]
    assert (incident["signal"], incident["open"]) == ("sequential", True)
    assert FALLS_ON < incident["event"] / A_DAY < 2 * FALLS_ON
    assert reference["warnings"] == []
    before = pairs[: FALLS_ON * A_DAY]
    assert reference["auc"] == pytest.approx(roc_auc_score(before.label, before.score), abs=0.005)


def test_a_busy_models_reference_ends_before_a_fall_though_the_base_rate_moves(rig, rng):
    watched, pairs = rig(), Pairs.concat([simulate(rng, 20_000), simulate(rng, 45_000, 0.7, 0.03)])
    watched.send(pairs)
    reference = watched.signals.references.of("m", "").reference
    assert size_of(reference) == pytest.approx(20_000, abs=1000)
    assert (reference.auc, watched.firing()["sequential"]) == (auc_of(pairs[: size_of(reference)]), True)


def test_a_bad_successor_is_judged_by_the_draft(rig, rng):
    watched, pairs = rig(), quiet_pairs(rng, 160, 0.1)
    watched.send(pairs[: FALLS_ON * A_DAY], "old")
    draft = watched.references()[0].auc
    watched.send(pairs[FALLS_ON * A_DAY :], "new")
    assert (watched.references()[0].auc, watched.firing("new")["sequential"]) == (draft, True)


@pytest.mark.parametrize("releases", ["none", "weekly", "one"])
def test_drafts_do_not_depend_on_steps_or_restarts(rig, rng, releases):
    pairs = quiet_pairs(rng, 180, 0.12)
    versions = {"none": "", "weekly": weekly_versions(pairs), "one": np.where(np.arange(len(pairs)) < 9000, "a", "b")}
    batch = rig.batch(pairs, versions[releases], shop=np.where(rng.random(len(pairs)) < 0.8, "x", "y"))
    whole, pieces = (rig(segments=("shop",)) for _ in range(2))
    whole.send(batch)
    for part in cuts(rng, len(batch), 8000):
        pieces.send(batch[part])
        pieces.restart()
    assert pieces.signals.episodes.events() == whole.signals.episodes.events() != []
    assert pieces.references() == whole.references()


def coded(rng, pairs):
    return np.where(rng.random(len(pairs)) < 0.01, -1, pairs.score)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (coded, "-1 recurs"),
        (lambda rng, pairs: 1 - pairs.score, "rank backwards"),
        (lambda rng, pairs: np.maximum(pairs.score, 1 - pairs.score), "confidence"),
    ],
)
def test_nothing_is_learned_from_scores_that_look_wrong_until_they_are_mended(rig, rng, spoil, cause):
    watched, wrong, mended = rig(), simulate(rng, 60_000, prevalence=0.5), simulate(rng, 60_000, prevalence=0.5)
    wrong.score, mended.score = expit(wrong.score - 0.73), expit(mended.score - 0.73)
    wrong.score = spoil(rng, wrong)
    watched.send(wrong)
    [status] = watched.references()
    assert (status.auc, "sequential" in watched.firing()) == (None, False)
    assert cause in status.warnings[0]
    watched.send(mended)
    assert watched.references()[0].auc == pytest.approx(0.85, abs=0.006)


@pytest.mark.parametrize("auc", [0.85, 0.15])
def test_early_waits_for_the_scores_to_be_right_too(rng, tmp_path, auc):
    pairs, config = simulate(rng, 80_000, auc), tmp_path / "aucwatch.yaml"
    pairs.time = START + 15.0 * np.arange(len(pairs))
    config.write_text("defaults: {labels: {wait: 2d, release: on_maturity, cohort: day}}")
    frame = frame_of(pairs, id=np.arange(len(pairs)), known=pairs.time + 3600)
    [status] = aucwatch.replay(frame, config=config, label_time="known").to_dict()["model_signals"]
    assert ("early" in status["firing"]) == (auc > 0.5)


def test_a_model_that_turns_backwards_while_it_is_learned_pages(rig, rng):
    watched = rig()
    watched.send(Pairs.concat([simulate(rng, 8000), simulate(rng, 30_000, 0.15)]))
    assert (watched.references()[0].auc, watched.firing()["sequential"]) == (pytest.approx(0.85, abs=0.02), True)


@pytest.mark.parametrize(
    ("by", "ascending", "given"),
    [("score", True, False), ("score", False, False), ("score", True, True), ("label", True, False)],
)
def test_sorted_rows_without_times_make_no_incident(rng, by, ascending, given):
    frame, validation = (frame_of(simulate(rng, size)).drop(columns="time") for size in (150_000, 20_000))
    result = aucwatch.replay(frame.sort_values(by, ascending=ascending), reference=validation if given else None)
    report = result.to_dict()
    assert report["incidents"] == []
    assert "sorted" in report["signals"][0]["unarmed"]["sequential"]["reason"]


def test_no_reference_is_learned_from_an_upload_that_is_sorted_by_score(rig, rng):
    watched, pairs = rig(), simulate(rng, 150_000)
    pairs.time[:] = START
    watched.send(pairs[pairs.score.argsort()[::-1]])
    assert watched.references()[0].auc is None


@pytest.mark.parametrize(("later", "pages"), [(0.0, False), (0.08, True)])
def test_the_shipped_scorecard_whose_weights_raise_its_auc(rng, later, pages):
    size = 60_000
    bad, large = rng.random(size) < 0.1, rng.random(size) < 0.3
    auc = np.where(large, 0.81, 0.69) - later * (np.arange(size) > 30_000)
    loans = pd.DataFrame(
        {
            "points": 650 - 40 * (rng.standard_normal(size) + bad * 2**0.5 * ndtri(auc)),
            "outcome": np.where(bad, "bad", "good"),
            "exposure": np.where(large, 8000, 1000),
            "time": START + 20.0 * np.arange(size),
        }
    )
    first = loans[:30_000]
    assert roc_auc_score(bad[:30_000], -first.points, sample_weight=first.exposure) == pytest.approx(0.783, abs=0.01)
    report = aucwatch.replay(loans, config=ROOT / "config" / "scorecard.yaml").to_dict()
    assert bool(report["incidents"]) == report["signals"][0]["firing"]["sequential"] == pages
