"""A week of mixed traffic, 50 million events: memory and disk must level off.

python -m tests.strain.soak [MILLIONS]
"""

import sys
import time
from collections import deque

import numpy as np

from tests.strain.rig import Bounds, strained

STEP_SECONDS = 240
HOUR = 3600 // STEP_SECONDS
PAIRS, PREDICTIONS, LABELS, STRAYS = 17_400, 1400, 1000, 200
EVENTS = PAIRS + PREDICTIONS + LABELS + STRAYS
ROWS = 20
CONFIG = {
    "defaults": {
        "windows": [10_000, 100_000, "2h"],
        "segments": ["campaign"],
        "retire_after": "4h",
        "labels": {"wait": "6h"},
    },
    "models": {"churn": {"labels": {"wait": "3h", "release": "on_maturity", "missing": "negative"}}},
}


def templates(separation, seed):
    """One step's scores, and the labels that follow. Capitals stand for what changes from step to step."""
    rng, count = np.random.default_rng(seed), PAIRS + PREDICTIONS
    labels = (rng.random(count) < 0.1).astype(int)
    scores = 1 / (1 + np.exp(2 - rng.normal(separation * labels)))
    lines = [
        f'{{"model":"MODEL","version":"VERSION","score":{scores[n]},"campaign":"DAY-{n % 3}",'
        + (f'"id":"STEP-{n}"}}\n' if n < PREDICTIONS else f'"label":{labels[n]}}}\n')
        for n in range(count)
    ]
    late = [f'{{"id":"STEP-{n}","label":{labels[n]}}}\n' for n in range(LABELS)]
    late += [f'{{"id":"STEP-stray-{n}","label":1}}\n' for n in range(STRAYS)]
    return "".join(lines).encode(), "".join(late).encode()


def traffic():
    """Each step's bodies. A version serves 12 hours and a campaign 6; the models are poor for 2 hours in 24."""
    good, poor = ([templates(separation, seed) for seed in range(23)] for separation in (1.5, 0.7))
    owed, rng = deque(), np.random.default_rng(0)
    for step in range(sys.maxsize):
        scores, late = (poor if step % (24 * HOUR) >= 22 * HOUR else good)[rng.integers(23)]
        changing = {
            b"MODEL": b"fraud" if step % 4 else b"churn",
            b"VERSION": b"%d" % (step // (12 * HOUR)),
            b"DAY": b"%d" % (step // (6 * HOUR)),
            b"STEP": b"0123456789abcdef-%08d" % step,
        }
        for mark, value in changing.items():
            scores = scores.replace(mark, value)
        owed.append(late.replace(b"STEP", changing[b"STEP"]))
        yield [scores, owed.popleft()] if len(owed) > 2 * HOUR else [scores]


def look(daemon, step):
    """What Prometheus and a person would read."""
    paths = ["/metrics"] if step % 10 == 0 else []
    if step % 50 == 0:
        stream = f"model=fraud&version={step // (12 * HOUR)}&segment=&window=2h"
        paths += ["/", "/-/page/overview", f"/-/page/detail?{stream}", "/v1/report", f"/v1/curves?{stream}"]
    for path in paths:
        assert daemon.get(path).status == 200, path


def main(millions=50):
    steps, sent, memory, disk = millions * 1_000_000 // EVENTS, 0, [], []
    began, row = time.monotonic(), steps // ROWS
    with strained(CONFIG) as daemon:
        print("  events  days  seconds  mean MB  disk MB   held ids  versions  streams  references  drift events")
        for step, bodies in zip(range(1, steps + 2 * HOUR), traffic(), strict=False):
            for part, body in enumerate(bodies):
                reply = daemon.post(body, headers={"Idempotency-Key": f"{step}-{part}"})
                assert reply.json["accepted"] == body.count(b"\n"), reply.text[:300]
                sent += reply.json["accepted"]
            daemon.advance(STEP_SECONDS)
            look(daemon, step)
            memory.append(daemon.megabytes())
            disk.append(daemon.disk_megabytes())
            if step % row == 0:
                report = daemon.report()
                print(
                    f"{sent / 1e6:7.1f}M {step / HOUR / 24:5.1f} {time.monotonic() - began:8.0f}"
                    f" {np.mean(memory[-row:]):8.0f} {np.mean(disk[-row:]):8.0f} {daemon.figure('held_ids'):10,.0f}"
                    f" {len(report['versions']):9} {len(report['signals']):8} {len(report['references']):11}"
                    f" {len(report['drift']):13}",
                    flush=True,
                )
        report = daemon.report()
        print(f"{sent:,} events, with a peak of {daemon.peak_megabytes():.0f} MB")
        assert report["accepted"] == sent
        assert report["unmatched_labels"]
        assert {event["kind"] for event in report["drift"]} == {"fire", "clear"}
    bounds = Bounds()
    for name, series in ("memory", memory), ("disk", disk):
        _, middle, last = map(np.mean, np.array_split(series, 3))
        bounds.hold(f"{name} in the last third, against the middle one", last / middle, 1.05, "times")
    bounds.exit()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
