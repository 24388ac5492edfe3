"""Random events, corrections, clock steps, crashes, reloads, deletions and evictions, beside a plain model."""

import os
import random
from itertools import product

import pytest

from aucwatch.monitor.commands import Forget
from tests.daemon.monitor.plain_model import PlainModel, Rules, figures
from tests.support.rig import HOUR, MINUTE, seconds

MODELS, VERSIONS, EVERYTHING = ["quick", "slow"], ["1", "2"], 5000
NOTHING = figures([])


def draw_rules(rng):
    matures = rng.random() < 0.5
    return Rules(rng.choice([2, 5, 12]) * HOUR, rng.choice([0, 10 * MINUTE]), matures, matures and rng.random() < 0.5)


class Run:
    def __init__(self, rig_with, seed):
        self.rng = rng = random.Random(seed)
        self.is_tight, self.first_id, self.windows = seed % 3 == 0, 0, [EVERYTHING, 8, "3h"]
        self.model = PlainModel({name: draw_rules(rng) for name in MODELS}, True, 0)
        self.rig = rig_with(self.config())
        self.model.started, self.duplicates = self.rig.now, 0

    def config(self):
        def labels(own):
            release = "on_maturity" if own.matures else "on_label"
            missing = "negative" if own.missing_is_negative else "drop"
            return {"wait": f"{own.wait // HOUR}h", "grace": f"{own.grace}s", "release": release, "missing": missing}

        defaults = {"windows": self.windows, "segments": ["country"] * self.model.segmented, "ignored_label": ["void"]}
        models = {name: {"labels": labels(own) | {"cohort": "day"}} for name, own in self.model.rules.items()}
        limits = {"ids": 128} if self.is_tight else {}
        return {"defaults": defaults | {"retire_after": "100d"}, "models": models, "limits": limits}

    def draw_event(self):
        rng = self.rng
        kind = rng.choice(["prediction"] * 5 + ["label"] * 4 + ["correction"] * 2 + ["pair", "bare pair"])
        number = self.first_id + rng.randrange(12)
        event = {} if kind == "bare pair" else {"id": str(number)}
        if scored := kind not in ("label", "correction"):
            event |= {"score": rng.randrange(12) / 11, "country": rng.choice(["DE", "FR", None])}
        for field, values in (("model", MODELS), ("version", VERSIONS)):
            if scored or rng.random() < 0.3:
                event[field] = rng.choice(values)
        if kind != "prediction":
            event["label"] = rng.choice([0, 0, 0, 1, 1, 1, "void", *[None] * 2 * (kind == "correction")])
        if kind == "correction":
            event["replace"] = True
        if rng.random() < 0.5:
            event["time"] = self.rig.now - rng.randrange(1, rng.choice([600, 600, 15 * HOUR]) * 64) / 64
        return event

    def is_clear(self, event):
        """Leave out what the rules leave open, such as which of another version's several labels a new score takes."""
        labels, rows = self.model.labels[event.get("id")], self.model.rows[event.get("id")]
        time = event.get("time", self.rig.now)
        if "score" not in event:
            is_early = any(time < each.time - HOUR for each in rows + labels)
            is_alone = not any(
                event.get("model") in (None, row.model) and event.get("version") in (None, row.version) for row in rows
            )
            is_stale = any(each.time < time - HOUR for each in labels) or (rows and event["label"] is None)
            return len(labels) < 3 and not is_early and not (is_alone and is_stale)
        if any(label.time < time - HOUR for label in labels) and not rows:
            return False
        if not labels or (not rows and "label" not in event):
            return True
        if any((row.model, row.version) == (event["model"], event["version"]) for row in rows):
            return "time" not in event
        return len(labels) == 1 and labels[0].label is not None and all(row.label is None for row in rows)

    def send(self):
        events = list(filter(self.is_clear, (self.draw_event() for _ in range(self.rng.randint(2, 10)))))
        receipt, expected = self.rig.send(*events), self.model.send(events, self.rig.now)
        assert {name: getattr(receipt, name) for name in expected} == expected, events
        self.first_id, self.duplicates = self.first_id + self.rng.randrange(2), self.duplicates + receipt.duplicates
        self.rig.now += 1
        self.evict()

    def evict(self):
        """Which model gives way has a test of its own. Here it must be its oldest rows, and none that waits."""
        for name in MODELS if self.is_tight else ():
            rows = [row for row in self.model.every_row if row.model == name]
            gone = rows[: len(rows) - sum(map(len, self.rig.engine.history.snapshot(name).scan()))]
            assert all(row.label is not None or row.time + self.model.rules[name].wait <= self.rig.now for row in gone)
            self.model.evict(gone, self.rig.now - 1)
            self.first_id = max([self.first_id, *(int(row.id) + 1 for row in gone if row.id)])

    def wait(self):
        self.rig.advance(self.rng.choice([1, 5 * MINUTE, HOUR, HOUR, 3 * HOUR]))

    def crash(self):
        self.rig.restart(after=self.rng.choice([0, 5, HOUR]))
        self.model.started = self.rig.now

    def checkpoint(self):
        self.rig.store.checkpoint()

    def reload(self):
        self.model.rules[self.rng.choice(MODELS)] = draw_rules(self.rng)
        self.model.segmented = self.is_tight or self.rng.random() < 0.8
        old, self.windows = self.windows, [EVERYTHING, *self.rng.sample([3, 8, 20, "3h", "10h"], 2)]
        self.rig.reload(self.config())
        if self.is_tight:
            self.compare()
        elif self.rng.random() < 0.7:
            self.compare(in_order=old != self.windows)

    def forget(self):
        name, version = self.rng.choice(MODELS), self.rng.choice([None, *VERSIONS])
        self.model.forget(name, version)
        self.rig.recorder.execute(Forget([name], version))

    def compare(self, in_order=False):
        """Only a recompute puts the pairs in the order of their times, and that is what a count window depends on."""
        self.rig.now += 11 * MINUTE
        if in_order:
            self.rig.report()
        self.rig.advance(0)
        self.evict()
        report, now = self.rig.report(), self.rig.now
        released, waiting = self.model.released(now)
        found = {(w["model"], w["version"], w["segment"], w["window"]): w for w in report["windows"]}
        for stream, window in product({key[:3] for key in found} | set(released), self.windows):
            pairs = released.get(stream, [])
            if isinstance(window, str):
                pairs = [pair for pair in pairs if pair[1] > now - int(window[:-1]) * HOUR]
            elif len(pairs) > window:
                if not in_order or pairs[-window - 1][0] == pairs[-window][0]:
                    continue
                pairs = pairs[-window:]
            assert shown(found.get((*stream, str(window)))) == figures(pairs), (stream, window)
        assert report["pending_predictions"] == waiting

        horizons = {name: f"{own.wait // HOUR}h" for name, own in self.model.rules.items()}
        rows = (row for row in self.rig.cohorts() if row["horizon"] == horizons[row["model"]])
        found = {(row["model"], row["version"], row["segment"], seconds(row["start"])): row for row in rows}
        expected = self.model.cohorts()
        for key in found.keys() | expected.keys():
            if key[3] > self.rig.engine.history.snapshot(key[0]).since:
                assert shown(found.get(key)) == figures(expected[key]), key


def shown(row):
    return (row["positives"], row["negatives"], row["auc"]) if row else NOTHING


@pytest.mark.parametrize("seed", range(int(os.environ.get("AUCWATCH_SEEDS", 6))))
def test_the_daemon_agrees_with_a_plain_model(rig_with, seed):
    run = Run(rig_with, seed)
    actions = {
        run.send: 50,
        run.wait: 25,
        run.compare: 8,
        run.crash: 4,
        run.checkpoint: 6,
        run.reload: 4,
        run.forget: 1,
    }
    for action in run.rng.choices(list(actions), list(actions.values()), k=150):
        action()
    run.compare()
    assert run.duplicates > 5
    assert run.model.released(run.rig.now)[0]
