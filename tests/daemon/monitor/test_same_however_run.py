"""One history run twice, calmly and then cut up, read, checkpointed and crashed at random, gives one report."""

import random
from collections import Counter

import pytest

from aucwatch.decode import parse_body
from aucwatch.export.exposition import render
from aucwatch.export.metrics import report_metrics
from aucwatch.export.report import Report
from aucwatch.export.view import View
from aucwatch.monitor.commands import Forget, SetReference
from aucwatch.service.references import reference_pairs
from tests.support.daemon import START, json_lines
from tests.support.rig import HOUR, MINUTE, Rig

KINDS = {
    "plain": {},
    "weighted": {"weighted": True},
    "scorecard": {"higher_score": "negative"},
    "classes": {"classes": ["0", "1", "2"]},
}
ROUNDS = 30


def some_settings(rng, kind):
    labels = {"wait": rng.choice(["10m", "3h"]), "grace": rng.choice(["0s", "5m"]), "release": "on_label"}
    if rng.random() < 0.5:
        labels |= {
            "release": "on_maturity",
            "missing": "drop" if "classes" in kind else rng.choice(["drop", "negative"]),
        }
    return kind | {
        "windows": rng.choice([[400], ["2h"], [300, "1h"], [1000, 200]]),
        "segments": rng.choice([[], ["shop"], ["shop"], ["shop", "app"]]),
        "champion": rng.choice([None, None, "1"]),
        "ignored_label": ["void"],
        "retire_after": "1h",
        "labels": labels,
        "reference": rng.choice([{"first": 700}, {"first": 700}, {"first": "3h"}, {"auc": 0.9}]),
        "drift": {"enabled": rng.random() < 0.95, "false_alarm_every": rng.choice([3000, "1d"])},
    }


def some_config(rng, models):
    """At `limits.segments`, which streams give way depends on when the steps fall. So there is room for all."""
    limits = {"segments": rng.choice([100, 200]), "window_pairs": rng.choice([250, 10_000]), "free_disk_bytes": 0}
    return {"models": dict(models), "limits": limits}


def some_pair(rng, model, settings, skill):
    label = rng.randrange(len(settings.get("classes", "01")))
    score = round(rng.gauss(skill * label, 1), 2)
    if "classes" in settings:
        score = [rng.gauss(skill * (label == index), 1) for index in range(3)]
    elif rng.random() < 0.002:
        score = rng.choice([1.7976931348623157e308, -1.7976931348623157e308, 5e-324, -0.0])
    elif "higher_score" in settings:
        score = -score
    weight = rng.choice([1e-30, 1e30]) if rng.random() < 0.0003 else rng.choice([0.5, 1, 3])
    return {"model": model, "score": score, "label": label, "weight": weight}


def some_events(rng, models, number, now, late):
    """Each model goes bad for a while, a second version takes over, and shops come and go.

    No event is old, since a backfill is put in order when it pauses, which is meant to depend on how it is sent.
    """
    events, labels = [], []
    for row in range(500):
        model = rng.choice(list(models))
        event = some_pair(rng, model, models[model], 0.2 if 12 <= number < 18 else 2)
        event["version"] = "1" if number < rng.randrange(16, 22) else "2"
        event |= {"shop": rng.choice(["a", "a", "b", f"pop-up {number // 4}", None]), "app": rng.choice("xy")}
        if rng.random() < 0.3:
            event["time"] = rng.choice([now, now + 200])
        if rng.random() < 0.4:
            event["id"] = f"{number}-{row}"
            label = {"id": event["id"], "label": rng.choice([event.pop("label")] * 20 + ["void"])}
            labels += [label | rng.choice([{}, {"model": model}]) for _ in range(rng.choice([0, 1, 1, 1, 1, 2]))]
        events.append(event)
    rng.shuffle(late)
    for _ in range(len(late) * 2 // 3):
        events.insert(rng.randrange(len(events)), late.pop())
    late += labels
    return events


def history(seed):
    """A first config, and then steps: the name of a method of `Run` with its argument."""
    rng = random.Random(seed)
    names = [list(KINDS)[(seed + offset) % len(KINDS)] for offset in (0, 1)]
    models = {name: some_settings(rng, KINDS[name]) for name in names}
    config, steps, now, late = some_config(rng, models), [], START, []
    for number in range(ROUNDS):
        steps.append(("send", some_events(rng, models, number, now, late)))
        now += (pause := rng.choice([7, 3 * MINUTE, 11 * MINUTE, HOUR]))
        steps.append(("wait", pause))
        model, chance = rng.choice(names), rng.random()
        if chance < 0.15:
            key, value = rng.choice(list(some_settings(rng, KINDS[model]).items()))
            models[model] = models[model] | {key: value}
            steps.append(("reload", some_config(rng, models)))
        elif chance < 0.2:
            steps.append(("upload", [some_pair(rng, model, models[model], 2) | {"shop": "a"} for _ in range(800)]))
        elif chance < 0.26:
            commands = [Forget([model]), Forget([model], "1"), SetReference(model, None, now)]
            steps.append(("execute", rng.choice(commands)))
    return config, steps


class Run:
    """Given `rng`, it is disturbed in every way that should make no difference."""

    def __init__(self, folder, config, rng=None):
        folder.mkdir()
        self.rig, self.rng, self.answers = Rig(folder, config), rng, Counter()

    def send(self, events):
        cuts = sorted(self.rng.sample(range(1, len(events)), 2)) if self.rng else []
        for start, stop in zip([0, *cuts], [*cuts, len(events)], strict=True):
            receipt = self.rig.send(*events[start:stop])
            self.answers.update(accepted=receipt.accepted, duplicates=receipt.duplicates)
            self.disturb()

    def wait(self, seconds):
        self.rig.now += seconds
        self.disturb(may_crash=False)
        self.rig.advance(0)

    def reload(self, config):
        self.rig.reload(config)
        self.rig.report()
        self.rig.store.checkpoint()  # Otherwise a crash has the model recomputed again, at a later time.

    def upload(self, pairs):
        config, model = self.rig.config, pairs[0]["model"]
        raw = parse_body(json_lines(pairs), "", config.mapping, config.settings)
        self.execute(SetReference(model, reference_pairs([raw], config.settings, model)[0], self.rig.now))

    def execute(self, command):
        self.rig.recorder.execute(command)

    def disturb(self, may_crash=True):
        chance = self.rng.random() if self.rng else 1
        if chance < 0.4:
            self.rig.report(model="none")
        if 0.25 < chance < 0.55:
            self.rig.store.checkpoint()
        if may_crash and self.rng and self.rng.random() < 0.12:
            self.rig.restart()
            self.rig.recorder.started = START  # A restart is meant to prolong waits.

    def outcome(self):
        report = Report(View(self.rig.engine))
        return report.as_json() | {
            "answers": self.answers,
            "metrics": b"".join(render(report_metrics(report))).splitlines(),
        }


@pytest.mark.parametrize("seed", [2, 4])  # Between them, every kind of model.
def test_cuts_reads_checkpoints_and_crashes_change_nothing(tmp_path, seed):
    config, steps = history(seed)
    runs = Run(tmp_path / "calm", config), Run(tmp_path / "disturbed", config, random.Random(seed))
    try:
        for name, argument in steps:
            for run in runs:
                getattr(run, name)(argument)
        calm, disturbed = (run.outcome() for run in runs)
    finally:
        for run in runs:
            run.rig.close()
    for key in calm:
        assert disturbed[key] == calm[key], key
    assert {event["signal"] for event in calm["drift"]} >= {"sequential", "level"}
