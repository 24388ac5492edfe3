"""Random events, labels, duplicates, clock steps, crashes, reloads and deletions, beside a plain model."""

import os
import random
from types import SimpleNamespace

import pytest
from aucwatch.history.entries import REMEMBERED, WAITING_PREDICTION, Prediction

from aucwatch.commit import checkpoint
from aucwatch.history import ledger
from aucwatch.monitor.commands import Forget
from tests.daemon.monitor.plain_model import PlainModel

MODELS, VERSIONS = ["quick", "slow"], ["1", "2"]


@pytest.fixture(autouse=True)
def tiny_chunks(monkeypatch):
    """So that a short run fills, drops and reuses many."""
    monkeypatch.setattr(ledger, "CHUNK", 16)
    monkeypatch.setattr(checkpoint, "CHUNK", 16)


def draw_rules(rng, waits):
    rules = {}
    for model, wait in zip(MODELS, waits, strict=True):
        matures = rng.random() < 0.5
        rules[model] = SimpleNamespace(
            wait=wait, grace=rng.choice([0, 10]), matures=matures, missing_is_negative=matures and rng.random() < 0.5
        )
    return rules


def draw_windows(rng):
    return rng.sample([3, 8, 40, "30s", "200s"], rng.randint(1, 3))


def config_of(rules, windows):
    def labels(own):
        return {
            "wait": f"{own.wait}s",
            "grace": f"{own.grace}s",
            "release": "on_maturity" if own.matures else "on_label",
            "missing": "negative" if own.missing_is_negative else "drop",
        }

    defaults = {
        "windows": windows,
        "segments": ["country"],
        "ignored_label": ["void"],
        "labels": labels(rules["quick"]),
    }
    return {"defaults": defaults, "models": {"slow": {"labels": labels(rules["slow"])}}}


def draw_event(rng, now, first_id):
    kind = rng.choice(["prediction"] * 4 + ["label"] * 4 + ["pair", "bare pair"])
    event = {} if kind == "bare pair" else {"id": str(first_id + rng.randrange(25))}
    for field, values in (("model", MODELS), ("version", VERSIONS)):
        if kind != "label" or rng.random() < 0.4:
            event[field] = rng.choice(values)
    if kind != "label":
        event["score"] = rng.randrange(12) / 11
    if kind != "prediction":
        event["label"] = rng.choice([0, 0, 0, 1, 1, 1, "void"])
    if rng.random() < 0.5:
        event["time"] = now + rng.choice([-150, -70, -20, -5, 0, 0, 10])
    if rng.random() < 0.7:
        event["country"] = rng.choice(["DE", "FR"])
    return event


def compare(rig, model):
    report = rig.report()
    for key in ("accepted", "duplicates", "unmatched_labels"):
        assert report[key] == model.counts[key], key
    assert report["pending_predictions"] == sum(score.waiting for score in model.scores)
    assert report["pending_labels"] == sum(label.waiting for label in model.labels)
    found = {
        ((w["model"], w["version"], w["segment"]), w["window"]): (w["positives"], w["negatives"], w["auc"])
        for w in report["windows"]
    }
    for stream in {stream for stream, _ in found} | set(model.released):
        for window in model.windows:
            assert found[stream, str(window)] == model.figures(stream, window, rig.engine.now), (stream, window)


@pytest.mark.parametrize("seed", range(int(os.environ.get("AUCWATCH_SEEDS", 12))))
def test_the_daemon_agrees_with_a_plain_model(rig_with, seed):
    rng = random.Random(seed)
    waits = rng.choice([(60, 60), (40, 120)])
    rules, windows = draw_rules(rng, waits), draw_windows(rng)
    rig = rig_with(config_of(rules, windows))
    model = PlainModel(rules, windows, rig.now)
    for step in range(200):
        [action] = rng.choices(["send", "wait", "crash", "checkpoint", "reload", "forget"], [50, 30, 6, 8, 4, 1])
        if action == "send":
            requests = [[draw_event(rng, rig.now, step // 2) for _ in range(rng.randint(1, 6))] for _ in range(2)]
            receipts = rig.recorder.record([rig.submission(events) for events in requests])
            for events, receipt in zip(requests, receipts, strict=True):
                accepted = sum(model.apply(event, rig.now) for event in events)
                assert (receipt.accepted, receipt.duplicates) == (accepted, len(events) - accepted), events
        elif action == "wait":
            rig.advance(rng.choice([0, 1, 5, 5, 10, 10, 45, 130]))
            model.tick(rig.now)
        elif action == "crash":
            rig.restart(after=rng.choice([0, 5, 100]))
            model.started = rig.now
        elif action == "checkpoint":
            rig.store.checkpoint()
        elif action == "reload":
            windows = draw_windows(rng)
            if windows != model.windows:
                model.change_windows(windows, rig.now)
            model.rules = draw_rules(rng, waits)
            rig.reload(config_of(model.rules, windows))
        else:
            name, version = rng.choice(MODELS), rng.choice([None, *VERSIONS])
            model.forget(name, version, held_scores(rig.engine))
            rig.recorder.execute(Forget([name], version))
        # Reading also moves events into their windows, so some steps go unread.
        if rng.random() < 0.4:
            compare(rig, model)
    compare(rig, model)
    assert model.counts["duplicates"] > 20
    assert sum(map(len, model.released.values())) > 0


def held_scores(engine):
    versions, ledger = engine.catalog.versions, engine.ledger
    return {
        (versions[entry.version].model if entry.version in versions else None, entry.id)
        for chunk in ledger.chunks.values()
        for _, entry in ledger.entries(chunk, REMEMBERED, WAITING_PREDICTION)
        if isinstance(entry, Prediction)
    }
