"""Write the fixture for the present format: `python -m tests.promises.write_state`. Once released, it never changes.

The state has something of every kind, both in its checkpoint and in its journal.
"""

import json
import lzma
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from aucwatch.commit.folder import FORMAT
from aucwatch.decode import check
from aucwatch.monitor.commands import ClearSignals, Forget, SetReference, TakeOver
from tests.support.rig import HOUR, Rig

STATES = Path(__file__).with_name("states")

CONFIG = {
    "defaults": {"windows": [200, "6h"], "segments": ["country"], "labels": {"wait": "1d"}},
    "models": {
        "fraud": {"champion": "1", "reference": {"first": 800}},
        "loans": {
            "higher_score": "negative",
            "weighted": True,
            "labels": {"release": "on_maturity", "missing": "negative"},
        },
        "cards": {
            "features": ["amount", "shop"],
            "reference": {"first": 2500},
            "labels": {
                "wait": "2h",
                "correct_for": "3d",
                "cohort": "hour",
                "release": "on_maturity",
                "missing": "negative",
            },
        },
        "pets": {"classes": ["cat", "dog", "fox"]},
    },
}


def traffic(rng, name, pairs, gap):
    def score(label):
        return round(rng.normal(gap * label), 1)

    labels = rng.integers(0, 2, pairs).tolist()
    events = [{"model": "fraud", "version": "1", "score": score(label), "label": label} for label in labels]
    for n in range(30):
        shared = {"id": f"{name}-{n}", "country": "DE" if n % 3 else "FR"}
        events += [
            {"model": "fraud", "version": "1", "score": score(n % 2)} | shared,
            {"model": "fraud", "version": "2", "score": score(n % 2)} | shared,
            {"model": "loans", "score": -score(n % 2), "weight": n + 1} | shared,
            {"model": "pets", "score": rng.random(3).round(1).tolist()} | shared,
        ]
    return [*events, *labels_of(name, range(10)), {"id": f"{name}-early", "label": 1}, {"score": "bad", "label": 1}]


def cards(rng, name, count):
    """Predictions with features, and the chargebacks of some."""
    for n, fraud in enumerate((rng.random(count) < 0.3).tolist()):
        event, amount = {"model": "cards", "id": f"{name}-card-{n}"}, round(rng.normal(fraud), 1)
        yield event | {"score": amount, "amount": amount, "shop": f"s{n % 3}"}
        if fraud:
            yield event | {"label": 1}


def corrections(name, numbers):
    return [
        {"model": "cards", "id": f"{name}-card-{n}", "label": [0, 1, None][n % 3], "replace": True} for n in numbers
    ]


def labels_of(name, numbers):
    for n in numbers:
        yield {"id": f"{name}-{n}", "label": n % 2}
        yield {"id": f"{name}-{n}", "label": ["cat", "dog", "fox"][n % 3], "model": "pets"}


def carry_on(rig):
    """What can only be seen by going on: waiting ids, verdicts, remembered ids and request keys."""
    rig.send({"score": 0.5, "label": 1}, key=b"request")
    for name in ("old", "new"):
        rig.send(*labels_of(name, range(5, 20)), {"id": f"{name}-early", "model": "fraud", "version": "1", "score": 2})
    if "cards" in rig.config.settings.models:
        rig.send(*corrections("old", range(20, 60)), *corrections("new", range(10, 30)))
    rig.advance(25 * HOUR)
    return rig.report()


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), CONFIG)
        rig.send(*cards(rng, "old", 3000))
        rig.advance(4 * HOUR)
        rig.send(*corrections("old", range(30)), *cards(rng, "worse", 200))
        rig.send(*traffic(rng, "old", 1500, gap=2), {"model": "gone", "score": 1, "label": 1})
        rig.advance(HOUR)
        rig.send(*traffic(rng, "worse", 600, gap=0))
        rig.store.checkpoint()

        rig.advance(HOUR)
        submission = rig.submission(traffic(rng, "new", 50, gap=0), b"request")
        submission.positions = {("file:scores", "a"): b"position"}
        rig.recorder.record([submission])
        validation = rig.submission([{"model": "loans", "score": n % 7 - n % 2, "label": n % 2} for n in range(100)])
        rig.recorder.execute(SetReference("loans", check(validation.events, rig.config.settings, None).batch))
        rig.send(*cards(rng, "new", 50), *corrections("new", range(20)), *corrections("old", range(100, 110)))
        rig.recorder.execute(ClearSignals("cards", rig.now))
        rig.recorder.execute(Forget(["gone"]))
        rig.recorder.execute(TakeOver(rig.recorder.clock()))
        rig.reload(CONFIG)
        rig.close()

        STATES.mkdir(exist_ok=True)
        with tarfile.open(STATES / f"format-{FORMAT}.tar.xz", "x:xz") as archive:
            archive.add(
                rig.state, ".", filter=lambda each: each.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)
            )
        rig.start()
        expected = {"config": CONFIG, "now": rig.now, "opened": rig.report(), "cohorts": rig.cohorts()}
        expected["carried_on"] = carry_on(rig)
        rig.close()
        (STATES / f"format-{FORMAT}.json.xz").write_bytes(lzma.compress(json.dumps(expected).encode()))


if __name__ == "__main__":
    main()
