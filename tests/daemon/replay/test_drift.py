"""What replay and check-config say about references, signals and challengers."""

import numpy as np
import pandas
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.drifting import simulate


def table(size, auc=0.85, seed=1, **columns):
    pairs = simulate(np.random.default_rng(seed), size, auc, prevalence=0.3)
    return pandas.DataFrame({"score": pairs.score, "label": pairs.label.astype(int), **columns})


def saved(name, *tables):
    pandas.concat(tables).to_csv(name, index=False)
    return name


def auc_of(*tables):
    whole = pandas.concat(tables)
    return pytest.approx(roc_auc_score(whole.label, whole.score), abs=1e-12)


def words(command, events, **defaults):
    """Replay's text, without its line breaks."""
    return " ".join(command("replay", events, "-c", command.file("c.yaml", {"defaults": defaults})).split())


@pytest.mark.parametrize("listed", [{}, {"a": {"windows": [50]}}])
@pytest.mark.parametrize("shared", [0, 500])
def test_a_model_takes_the_rows_that_name_it_or_no_model(command, caplog, listed, shared):
    a, default, unnamed = table(900, 0.95, model="a"), table(900, 0.7, model="default"), table(shared, model="")
    config = {"defaults": {"reference": {"file": saved("r.csv", a, unnamed, default)}}, "models": listed}
    events = saved("e.csv", *(table(50, model=name) for name in ("a", "default", "new")))
    references = command.report(events, "-c", command.file("c.yaml", config))["references"]
    assert [(found["origin"], found["auc"]) for found in references] == [
        ("file", auc_of(a, unnamed)),
        ("file", auc_of(default, unnamed)),
        ("file", auc_of(unnamed)) if shared else ("learned", None),
    ]
    assert caplog.text.count("model 'new': reference.file lacks") == (not shared)


def test_a_file_of_other_models_is_refused_with_their_names(command):
    reference = {"file": saved("r.csv", table(50, model="fraud"), table(50, model="churn"))}
    command("check-config", command.file("c.yaml", {"models": {"m": {"reference": reference}}}), status=2)
    assert "no pair is for the model 'm': the rows name churn, fraud. Name 'm'" in command.said


def test_a_small_file_is_told_of(command):
    reference = {"file": saved("r.csv", table(60, shop=["a", "b"] * 30))}
    text = words(command, saved("e.csv", table(500)), reference=reference, segments=["shop"])
    for output in text, command.said, command("check-config", "c.yaml"):
        assert output.count("too small, so the sequential signal is off") == 1
        assert "off in 2 of the segments by shop" in output


@pytest.mark.parametrize("source", ["first", "file"])
def test_small_references_of_classes_are_told_of(command, caplog, source):
    events = command.file("e.jsonl", [{"score": np.eye(3)[n % 3].tolist(), "label": "abc"[n % 3]} for n in range(120)])
    text = words(command, events, classes=["a", "b", "c"], reference={source: events if source == "file" else 120})
    for output in text, caplog.text + command.said:
        assert output.count("class=a, class=b, class=c: The reference is too small") == 1


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"champion": "v1", "reference": {"first": 2000}}, "the champion, version 'v1'"),
        ({"reference": {"first": "7d"}}, "no pair has a time"),
        ({}, "10% learned"),
        ({"drift": {"enabled": False}}, "drift.enabled is false"),
    ],
)
def test_it_says_why_the_auc_was_not_watched(command, settings, why):
    text = words(command, saved("e.csv", table(5000, version="1")), **settings)
    assert "Drift: the AUC was not watched" in text
    assert why in text


def test_a_drop_under_min_drop_fires_once_and_does_not_flap(command):
    events = saved("e.csv", table(20_000), table(60_000, 0.81, seed=7))
    drift = {"min_drop": 0.1, "scores": False, "false_alarm_every": 1_000_000}
    text = words(command, events, windows=[1000], reference={"first": 20_000}, drift=drift)
    found = command.report(events, "-c", "c.yaml")["drift"]
    assert [event["kind"] for event in found] == ["fire"]
    assert "1 incident" in text
    assert "tuned to catch a fall in AUC of 0.1; a smaller one can fire too" in command("check-config", "c.yaml")


def test_each_challenger_has_a_line(command):
    champion = table(200, id=range(200), version="1", shop="a")
    challenger = champion.assign(version="2", score=champion.score + np.random.default_rng(2).normal(size=200))
    events = saved("e.csv", champion, challenger, table(20, version="3"))
    text = words(command, events, champion="1", segments=["shop"])
    [row] = [row for row in command.report(events, "-c", "c.yaml")["windows"] if row["champion_p_value"]][-1:]
    gain = roc_auc_score(champion.label, challenger.score) - roc_auc_score(champion.label, champion.score)
    assert f"(window all): AUC {gain:+.4f}, p = {row['champion_p_value']:.3g}, 200 shared ids." in text
    assert "no test, 0 shared ids." in text
    assert text.count("Against the champion") == 2
