"""The verdicts that `replay` gives to scripts, to the terminal and in the report."""

import numpy as np
import pandas
import pytest
from sklearn.metrics import roc_auc_score

import aucwatch
from tests.daemon.page.test_validation import validation_in
from tests.daemon.replay.test_drift import saved, table

DAY, START = 86_400, 1_600_000_000
STATED = {"reference": {"auc": 0.85}}


def verdict_on(command, *tables, **defaults):
    report = command.report(saved("e.csv", *tables), "-c", command.file("c.yaml", {"defaults": defaults}))
    (verdict,) = report["verdicts"]
    return verdict["rating"], " ".join(verdict["findings"])


def as_probabilities(frame):
    return frame.assign(score=1 / (1 + np.exp(-frame.score)))


def report_in(command):
    return validation_in((command.folder / "out.html").read_text())


def test_a_coin_flip_is_red_against_its_own_guesses_wherever_it_is_told(command):
    frame = table(60_000, 0.5)
    result = aucwatch.replay(frame, html="out.html")
    (verdict,) = result.to_dict()["verdicts"]
    assert result.to_dict()["references"][0]["auc"] == pytest.approx(0.5, abs=0.01)
    assert (verdict.keys(), verdict["rating"]) == ({"model", "rating", "findings"}, "red")
    assert result.verdicts == report_in(command)["verdicts"] == [verdict]
    assert "Verdict on model default: RED. The model ranks no better than guessing." in repr(result)


def test_of_twelve_classes_the_one_that_is_noise_decides_and_gets_the_first_tables(command):
    rng, classes = np.random.default_rng(1), [f"c{n:02}" for n in range(12)]
    label = rng.integers(12, size=3000)
    scores = rng.normal(size=(3000, 12)) + np.eye(12)[label] * ([2] * 11 + [0])
    events = [{"score": s, "label": classes[y]} for s, y in zip(scores.tolist(), label, strict=True)]
    config = command.file("c.yaml", {"defaults": {"classes": classes, "reference": {"first": 1500}}})
    (verdict,) = command.report(command.file("e.jsonl", events), "-c", config, "--html", "out.html")["verdicts"]
    assert verdict["rating"] in ("amber", "red")
    assert "'c11'" in verdict["findings"][0]
    first = report_in(command)["subjects"][0]
    assert first["segment"] == "class=c11"
    assert first["windows"][0]["gini"] == pytest.approx(2 * roc_auc_score(label == 11, scores[:, 11]) - 1)


@pytest.mark.parametrize(("drift", "told"), [({}, "for version 'canary'"), ({"min_drop": 0.45}, "version 'canary' is")])
def test_a_failing_canary_beside_a_sound_champion_is_amber(command, drift, told):
    versions = table(6000, version="1"), table(6000, 0.52, version="canary")
    assert verdict_on(command, versions[0], champion="1", drift=drift, **STATED)[0] == "green"
    rating, findings = verdict_on(command, *versions, champion="1", drift=drift, **STATED)
    assert (rating, told in findings) == ("amber", True)


@pytest.mark.parametrize(("bad", "rating"), [(3000, "green"), (20_000, "amber")])
def test_a_past_incident_is_told_and_a_red_window_is_not_green(command, bad, rating):
    found = verdict_on(command, table(5000), table(bad, 0.6), table(30_000), windows=[5000, "all"], **STATED)
    assert found[0] == rating
    assert "There was an incident" in found[1]
    assert ("the window 'all' (55,000 pairs) is red" in found[1]) == (rating == "amber")


@pytest.mark.parametrize(
    ("spoil", "reference", "rating", "warning"),
    [
        (lambda score: score.where(score.index % 500 > 0, -1), 0.85, "not_judged", "ignored_score: -1"),
        (lambda score: np.maximum(score, 1 - score), None, None, "confidence in the predicted class"),
        (lambda score: 1 - score, None, "red", "rank backwards"),
    ],
)
def test_no_verdict_is_green_while_the_scores_are_in_doubt(command, spoil, reference, rating, warning):
    frame = table(4000)
    frame = as_probabilities(frame.assign(score=frame.score - 0.6))
    spec = {"auc": reference} if reference else {"first": 2000}
    assert verdict_on(command, frame, reference=spec)[0] == "green"
    found, findings = verdict_on(command, frame.assign(score=spoil(frame.score)), reference=spec)
    assert found != "green"
    assert rating in (None, found)
    assert warning in findings


def test_with_slow_labels_the_verdict_names_the_version_that_it_rests_on_and_its_age(command):
    days = [table(500, seed=day, version=day // 7, time=START + day * DAY) for day in range(45)]
    frame = pandas.concat(days).assign(id=range(45 * 500))
    labels = frame[frame.label == 1][["id", "label", "time"]]
    settings = {"labels": {"wait": "30d", "release": "on_maturity", "missing": "negative"}, **STATED}
    rating, findings = verdict_on(command, frame.drop(columns="label"), labels, **settings)
    week = pandas.concat(days[7:14])
    assert rating == "green"
    assert f"the Gini of version '1' is {2 * roc_auc_score(week.label, week.score) - 1:.3f}" in findings
    assert "too few labelled pairs to be rated: version '6'" in findings
    assert "the newest is 31 days old" in findings


def test_small_cohorts_that_nobody_asked_for_do_not_decide(command):
    frame = table(30_000, time=START - START % 3600 + 9 * np.arange(30_000))
    frame.loc[29_600:, "score"] = table(400, 0.7).score.to_numpy()
    frame.loc[29_600:, "label"] = table(400, 0.7).label.to_numpy()
    rest = {"drift": {"min_drop": 0.3}, **STATED}
    later = table(1, time=frame.time.max() + 8 * DAY)
    assert verdict_on(command, frame, later, **rest)[0] == "green"
    assert verdict_on(command, frame, later, labels={"cohort": "hour"}, **rest)[0] == "red"


@pytest.mark.parametrize("wait", [{"wait": "365d"}, {}])
def test_another_horizon_moves_no_reference(command, wait):
    loans = table(4000, id=range(4000), time=START + np.arange(4000) // 200 * 60 * DAY)
    loans["known"] = loans.time + np.random.default_rng(2).integers(1, 8, 4000) * 90 * DAY
    config = command.file("c.yaml", {"defaults": {"labels": wait | {"cohort": "month"}, **STATED}})
    flags = saved("e.csv", loans), "-c", config, "--label-time", "known", "--by", "year", "--html", "out.html"

    def ages(*horizons):
        command.report(*flags, *(f"--horizon={each}" for each in horizons))
        found = report_in(command)["subjects"][0]["vintages"]
        return [row for row in found["rows"] if row["horizon"] == "365d"], [age["origin"] for age in found["ages"]]

    (before, _), (after, origins) = ages("365d"), ages("365d", "730d")
    assert before == after
    assert (after[1]["reference"], after[1]["rating"]) == (pytest.approx(0.7), "green")
    assert origins == ["stated in the config", "from the first vintages" if wait else "stated in the config"]


def test_the_report_tells_what_was_left_out_of_the_reference_and_the_events(command):
    reference = table(3000)
    reference["label"] = reference.label.where(reference.index % 3 > 0, "maybe")
    events = table(100, time=pandas.date_range("2025-01-01", periods=100))
    result = aucwatch.replay(events, reference=saved("r.csv", reference), until="2025-03-31")
    result.to_html("out.html")
    for told in report_in(command)["cautions"], result.to_dict()["warnings"], result.messages:
        assert sum("r.csv: 1,000 events left out" in text for text in told) == 1
    assert "10 events after --until left out." in report_in(command)["cautions"]


def test_weekly_versions_and_two_segment_fields_fit_one_screen(command):
    rng, weeks = np.random.default_rng(3), []
    for week in range(10):
        time = START + week * 7 * DAY + np.arange(3000) * 200
        places = {"country": rng.choice(list("abcdef"), 3000), "channel": rng.choice(["web", "app"], 3000)}
        weeks.append(table(3000, 0.85 if week < 8 else 0.7, week, time=time, version=week, **places))
    config = command.file("c.yaml", {"defaults": {"segments": ["country", "channel"], "reference": {"first": 9000}}})
    arguments = "replay", saved("e.csv", *weeks), "-c", config
    short, full = command(*arguments), command(*arguments, "--full")
    assert len(short.splitlines()) <= 50 < 300 < len(full.splitlines())
    assert "--full" in short
    for text in short, full:
        assert text.startswith("Verdict on model default: RED.")
        assert text.index("Incident 1") < text.index("positives")
        assert f"{roc_auc_score(weeks[-1].label, weeks[-1].score):.4f}" in text
