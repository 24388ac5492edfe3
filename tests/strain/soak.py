"""A week of mixed traffic, 50 million events, a part of them through a forwarder: memory and disk must level off.

The history reaches its bound after about five million.

python -m tests.strain.soak [MILLIONS]
"""

import sys
import time
from collections import defaultdict

import numpy as np

from tests.strain.rig import Bounds, stop_after, strained
from tests.support.outside import eventually

STEP_SECONDS = 240
HOUR = 3600 // STEP_SECONDS
PAIRS, PREDICTIONS, LABELS, STRAYS, CORRECTIONS = 17_380, 1400, 1000, 200, 20
EVENTS = PAIRS + PREDICTIONS + LABELS + STRAYS + CORRECTIONS
SIGNALS = ("sequential", "level", "scores", "expected", "features", "early")
ROWS = 20
CONFIG = {
    "defaults": {
        "windows": [10_000, 100_000, "2h"],
        "segments": ["campaign"],
        "features": ["amount", "channel"],
        "retire_after": "4h",
        "labels": {"wait": "6h", "correct_for": "2h", "cohort": "hour"},
    },
    "models": {
        # By default, `early` would take the whole week to learn.
        "churn": {
            "labels": {"wait": "3h", "release": "on_maturity", "missing": "negative"},
            "reference": {"first": "12h"},
        }
    },
    "limits": {"history_bytes": "256MiB"},
}


def templates(separation, seed):
    """One step's scores, then its labels, then its corrections. Capitals stand for what changes from step to step."""
    rng, count = np.random.default_rng(seed), PAIRS + PREDICTIONS
    labels = (rng.random(count) < 0.1).astype(int)
    scores = 1 / (1 + np.exp(2 - rng.normal(separation * labels)))
    amounts, channels = rng.lognormal(3 + labels / 2).round(2), rng.choice(["web", "app", "shop"], count)
    lines = [
        f'{{"model":"MODEL","version":"VERSION","score":{scores[n]},"campaign":"DAY-{n % 3}",'
        f'"amount":{amounts[n]},"channel":"{channels[n]}",'
        + (f'"id":"STEP-{n}"}}\n' if n < PREDICTIONS else f'"label":{labels[n]}}}\n')
        for n in range(count)
    ]
    late = [f'{{"id":"STEP-{n}","label":{labels[n]}}}\n' for n in range(LABELS)]
    late += [f'{{"id":"STEP-stray-{n}","label":1}}\n' for n in range(STRAYS)]
    fixes = [f'{{"id":"STEP-{n}","label":{1 - labels[n]},"replace":true}}\n' for n in range(CORRECTIONS)]
    return ["".join(each).encode() for each in (lines, late, fixes)]


def traffic():
    """Each step's bodies. A version serves 12 hours and a campaign 6; the models are poor for 2 hours in 24."""
    good, poor = ([templates(separation, seed) for seed in range(23)] for separation in (1.5, 0.7))
    owed, rng = defaultdict(list), np.random.default_rng(0)
    for step in range(sys.maxsize):
        scores, late, fixes = (poor if step % (24 * HOUR) >= 22 * HOUR else good)[rng.integers(23)]
        changing = {
            b"MODEL": b"fraud" if step % 4 else b"churn",
            b"VERSION": b"%d" % (step // (12 * HOUR)),
            b"DAY": b"%d" % (step // (6 * HOUR)),
            b"STEP": b"0123456789abcdef-%08d" % step,
        }
        for mark, value in changing.items():
            scores = scores.replace(mark, value)
        for hours, body in (2, late), (4, fixes):
            owed[step + hours * HOUR].append(body.replace(b"STEP", changing[b"STEP"]))
        yield [scores, *owed.pop(step, [])]


def look(daemon, step):
    """What Prometheus and a person would read."""
    paths = ["/metrics"] if step % 10 == 0 else []
    if step % 50 == 0:
        stream = f"model=fraud&version={step // (12 * HOUR)}&segment=&window=2h"
        paths += ["/", "/-/page/overview", f"/-/page/detail?{stream}", "/v1/report", f"/v1/curves?{stream}"]
        paths += ["/v1/cohorts?segment="]
    for path in paths:
        assert daemon.get(path).status == 200, path


def drain(forwarder):
    eventually(lambda: forwarder.figure("forward_backlog_events") == 0)


def main(millions=50):
    stop_after(300 + 40 * millions)
    steps, sent, corrections = millions * 1_000_000 // EVENTS, 0, 0
    began, row, sizes, armed = time.monotonic(), steps // ROWS, defaultdict(list), set()
    memory, disk = sizes["memory"], sizes["disk"]
    with strained(CONFIG) as daemon, daemon.forwarder() as forwarder:
        print("  events  days  seconds  mean MB  disk MB   held ids  versions  streams  references  drift events")
        for step, bodies in zip(range(1, steps + 2 * HOUR), traffic(), strict=False):
            for part, body in enumerate(bodies):
                # All labels and corrections are forwarded, and a fifth of the scores.
                target = forwarder if part or step % 5 == 0 else daemon
                reply = target.post(body, headers={"Idempotency-Key": f"{step}-{part}"})
                assert reply.json["accepted"] == body.count(b"\n"), reply.text[:300]
                sent, corrections = sent + reply.json["accepted"], corrections + body.count(b"replace")
            if step % 10 == 0:  # The clock must not run an hour ahead of the spool.
                drain(forwarder)
            daemon.advance(STEP_SECONDS)
            look(daemon, step)
            memory.append(daemon.megabytes())
            disk.append(daemon.disk_megabytes())
            sizes["the forwarder's memory"].append(forwarder.megabytes())
            if step % row == 0:
                report = daemon.report()
                armed.update(*(each["firing"] for each in report["signals"] + report["model_signals"]))
                print(
                    f"{sent / 1e6:7.1f}M {step / HOUR / 24:5.1f} {time.monotonic() - began:8.0f}"
                    f" {np.mean(memory[-row:]):8.0f} {np.mean(disk[-row:]):8.0f} {daemon.figure('held_ids'):10,.0f}"
                    f" {len(report['versions']):9} {len(report['signals']):8} {len(report['references']):11}"
                    f" {len(report['drift']):13}",
                    flush=True,
                )
        drain(forwarder)
        report, cohorts = daemon.report(), daemon.get("/v1/cohorts?segment=").json["cohorts"]
        evicted = sum(daemon.figure(f'evicted_predictions_total{{model="{model}"}}') for model in ("fraud", "churn"))
        print(f"{sent:,} events, with a peak of {daemon.peak_megabytes():.0f} MB")
        print(f"the forwarder: a peak of {forwarder.peak_megabytes():.0f} MB, {forwarder.disk_megabytes():.0f} on disk")
        found = [report[name] for name in ("accepted", "corrected", "rejected", "duplicates", "late")]
        assert found == [sent, corrections, 0, 0, 0], (found, sent, corrections)
        assert "Traceback" not in forwarder.log, forwarder.log[-2000:]
    bounds, changes = Bounds(), [event["kind"] for event in report["drift"]]
    bounds.reach(f"signals armed, of {', '.join(SIGNALS)}", len(armed.intersection(SIGNALS)), len(SIGNALS))
    bounds.reach("evicted predictions", int(evicted), sent // 2)
    bounds.reach("fires", changes.count("fire"), 1)
    bounds.reach("clears", changes.count("clear"), 1)
    bounds.reach("unmatched labels", report["unmatched_labels"], 1)
    bounds.reach("complete cohorts, by horizon", sum(each["complete"] for each in cohorts), 1)
    for name, series in sizes.items():
        _, middle, last = map(np.mean, np.array_split(series, 3))
        bounds.hold(f"{name} in the last third, against the middle one", last / middle, 1.05, "times")
    bounds.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
