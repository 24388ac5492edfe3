"""Traffic with most features on, and what a daemon that took each request once must show, worked out by brute force.

Every event states its time, and all that is said of one label takes one route. So the outcome is the same however the
direct and the forwarded requests overtake each other.
"""

import random
from collections import Counter, defaultdict
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from scipy.stats import rankdata

from aucwatch.pool.sketch.decode import decode
from tests.support.daemon import START, json_lines

HOUR, STEP = 3600, 900
WAIT, RECENT, ALL = 3 * HOUR, 2 * HOUR, 1_000_000
HORIZONS = {"1h": HOUR, "3h": WAIT}
ROUTES = ("daemon", "forwarder")
_LABELS = {"wait": "3h", "grace": "1m", "correct_for": "3h", "cohort": "hour", "horizons": ["1h"]}
CONFIG = {
    # Each model's share is several times what may still be corrected, and a small part of what is sent.
    "limits": {"history_bytes": "2MiB"},
    "defaults": {"windows": [ALL]},
    "models": {
        "fraud": {
            "windows": [ALL, 300, "2h"],
            "segments": ["country"],
            "features": ["amount", "channel"],
            "ignored_label": ["void"],
            "reference": {"first": "4h"},
            "labels": _LABELS | {"release": "on_maturity", "missing": "negative"},
        },
        "churn": {"segments": ["country"], "labels": _LABELS},
        "past": {"windows": [ALL, 300]},
    },
}


def changed_mind():
    """`CONFIG` with one more window for each model. To load it, or to go back, recomputes them all."""
    config = deepcopy(CONFIG)
    for settings in config["defaults"], *config["models"].values():
        settings["windows"] = [*settings.get("windows", [ALL]), 77]
    return config


@dataclass
class Prediction:
    model: str
    version: str
    country: str
    score: float
    time: float
    label: int | str | None = None
    delay: float = 0.0

    @property
    def streams(self):
        return [(self.model, self.version, segment) for segment in ("", f"country={self.country}")]


class Traffic:
    """`fraud` matures, `churn` is released by its labels, `ads` sends pairs without ids, and `past` is a backfill."""

    def __init__(self, seed):
        self._rng, self._owed = random.Random(seed), defaultdict(list)
        self._predictions, self._pairs = [], defaultdict(list)
        self.counts = Counter()

    def step(self, now):
        """(route, body) for what happened in the last `STEP` seconds. Each must be sent until it is acknowledged."""
        rng, events = self._rng, defaultdict(list)
        for model, count in ("fraud", 150), ("churn", 60):
            for n in range(count):
                time = now - STEP + (n + 0.5) * STEP / count
                events[rng.choice(ROUTES), "scores"].append(self._predict(model, time, now))
        for route, prediction, delay, event in self._owed.pop(now, []):
            prediction.label, prediction.delay = event["label"], min(delay, WAIT)
            self.counts["corrected"] += "replace" in event
            events[route, "labels"].append(event)
        pairs = [(round(rng.gauss(y := rng.randrange(2), 1), 3), y) for _ in range(rng.choice([1, 30, 500]))]
        self._pairs["ads"] += pairs
        events[rng.choice(ROUTES), "pairs"] = [{"model": "ads", "score": s, "label": y} for s, y in pairs]
        if not self._pairs["past"]:  # With long ids, so that the history is soon full.
            events["daemon", "backfill"] = [self._backfilled(id_length=250) for _ in range(5500)]
        elif rng.random() < 0.25:
            events[rng.choice(ROUTES), "backfill"] = [self._backfilled(id_length=8) for _ in range(800)]
        self.counts["accepted"] += sum(map(len, events.values()))
        return [(route, json_lines(each)) for (route, _), each in events.items()]

    def _backfilled(self, id_length):
        """Newest first, as many a query gives them."""
        pairs, label = self._pairs["past"], self._rng.randrange(2)
        pairs.append((score := round(self._rng.gauss(label, 1), 3), label))
        name = f"{len(pairs):b>{id_length}}"
        return {"model": "past", "id": name, "score": score, "label": label, "time": START - len(pairs)}

    def _predict(self, model, time, now):
        rng, name = self._rng, f"p{len(self._predictions)}"
        truth, route = int(rng.random() < 0.3), rng.choice(ROUTES)
        new = Prediction(model, str(int(time // (12 * HOUR))), rng.choice("ab"), round(rng.gauss(truth, 1), 3), time)
        self._predictions.append(new)

        def owe(steps, label, **more):
            stated = max(time, now + steps * STEP - rng.randrange(STEP) - 0.25)
            event = {"id": name, "label": label, "time": stated, **more}
            self._owed[now + steps * STEP].append((route, new, stated - time, event))

        if truth or rng.random() < (0.1 if model == "fraud" else 0.9):
            # Many come in the wait's last step, and are still in the spool when the clock passes its end.
            last = WAIT // STEP - 1
            owe(steps := rng.choice([0, rng.randrange(last), last]), truth, **({"model": model} if truth else {}))
            if rng.random() < 0.15:
                label = rng.choice([1 - truth, 1 - truth, None, "void"]) if model == "fraud" else 1 - truth
                owe(steps + rng.randint(4, 7), label, model=model, replace=True)
        inputs = {"country": new.country, "amount": round(rng.expovariate(0.01), 2), "channel": rng.choice("xyz")}
        return {"model": model, "version": new.version, "id": name, "score": new.score, "time": time, **inputs}

    def gamble(self):
        """A body to send only once, and its score, which no other has. A large one is read in parts."""
        self.counts["gambles"] += 1
        event = {"model": "once", "score": self.counts["gambles"], "label": 1}
        return json_lines([event | {"note": "x" * (60_000 if self._rng.random() < 0.1 else 0)}] * 40), event["score"]

    def pending(self, now):
        waiting = (each for each in self._predictions if each.time + WAIT > now)
        return sum(each.model == "fraud" or each.label is None for each in waiting)

    def _windows(self, now):
        windows = defaultdict(list, {(model, "", "", str(ALL)): pairs for model, pairs in self._pairs.items()})
        windows["past", "", "", "300"] = self._pairs["past"][:300]
        for each in self._predictions:
            if each.model == "churn":
                names = [ALL] if each.label is not None else []
            elif each.label == "void" or each.time + WAIT > now:
                names = []
            else:
                names = [ALL, 300, "2h"] if each.time + WAIT > now - RECENT else [ALL, 300]
            for stream in each.streams:
                for name in names:
                    windows[*stream, str(name)].append((each.score, each.label or 0))
        return {key: pairs[-300:] if key[3] == "300" else pairs for key, pairs in windows.items()}

    def _cohorts(self):
        cohorts = defaultdict(list)
        for each in self._predictions:
            for horizon, seconds in HORIZONS.items():
                known = each.label is not None and each.delay <= seconds
                if each.label != "void" and (known or each.model == "fraud"):
                    for stream in each.streams:
                        cohorts[*stream, each.time // HOUR * HOUR, horizon].append((each.score, known and each.label))
        return cohorts

    def compare(self, daemon, now, won=(), in_doubt=()):
        """Call once all is delivered and the due waits have ended. `won` and `in_doubt` are the scores of gambles.

        Returns how many of those in doubt were taken.
        """
        report, held = daemon.report(), {}
        for key, contents in decode(daemon.get("/v1/sketch").body).windows.items():
            found = contents.columns
            rows = zip(found.score.tolist(), found.negative.tolist(), found.positive.tolist(), strict=True)
            held[key] = Counter({(score, y): count[y] for score, *count in rows for y in (0, 1) if count[y]})

        gambles = held.pop(("once", "", "", str(ALL)), {})
        taken = {score for score, _ in gambles}
        assert set(gambles.values()) <= {40}, f"requests taken in part or twice: {Counter(gambles.values())}"
        assert set(won) <= taken <= {*won, *in_doubt}, f"requests lost, or never sent: {taken ^ set(won)}"

        windows = self._windows(now)
        for key in windows.keys() | held.keys():
            wanted, found = Counter(windows.get(key, ())), held.get(key, Counter())
            lost, extra = (wanted - found).total(), (found - wanted).total()
            assert not lost and not extra, f"window {key}: {lost} pairs lost and {extra} too many"
        for row in report["windows"]:
            if row["model"] != "once":
                _require_figures(row, windows.get((row["model"], row["version"], row["segment"], row["window"]), []))

        cohorts = self._cohorts()
        for row in daemon.get("/v1/cohorts").json["cohorts"]:
            if row["model"] not in ("fraud", "churn"):
                continue
            start = datetime.fromisoformat(row["start"]).timestamp()
            _require_figures(
                row, cohorts.pop((row["model"], row["version"], row["segment"], start, row["horizon"]), [])
            )
        assert not cohorts, f"cohorts lost: {list(cohorts)[:5]}"

        wanted = dict.fromkeys(["rejected", "late", "conflicting", "pending_labels", "unmatched_labels"], 0)
        wanted |= {"accepted": self.counts["accepted"] + 40 * len(taken), "corrected": self.counts["corrected"]}
        wanted |= {"pending_predictions": self.pending(now)}
        found = {name: report[name] for name in wanted}
        assert found == wanted, f"{found}, and not {wanted}"
        found = {(row["model"], row["version"]): row["predictions"] for row in report["versions"] if row["version"]}
        assert found == Counter((each.model, each.version) for each in self._predictions), found
        return len(taken) - len(won)


def _require_figures(row, pairs):
    score, label = np.array(pairs, float).reshape(-1, 2).T
    positive, negative = score[label == 1], score[label == 0]
    assert (row["positives"], row["negatives"]) == (len(positive), len(negative)), (row, len(positive), len(negative))
    if len(positive) and len(negative):
        ranks = rankdata(score)[label == 1]
        auc = (ranks.mean() - (len(positive) + 1) / 2) / len(negative)
        assert abs(row["auc"] - auc) < 1e-12, (row, auc)
