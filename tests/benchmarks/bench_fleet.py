"""What one model costs among a hundred, with the default config and full windows. The capacity page rests on these."""

import time

import numpy as np

from tests.benchmarks.load import MB, REQUEST, daemon, glue, rate, scored
from tests.benchmarks.result import Result, seconds

MODELS = 100
PAIRS_EACH = 100_000


def mixed_bodies(count, seed):
    """Every request has pairs of every model."""
    for number in range(count // REQUEST):
        models = np.random.default_rng([seed, number]).permutation(REQUEST) % MODELS
        rows = zip(models.tolist(), *scored(REQUEST, [seed, number, 1]), strict=True)
        yield "".join(
            f'{{"model":"m{m}","version":"7","score":{s},"label":{label}}}\n' for m, s, label in rows
        ).encode()


def run():
    with daemon() as process, glue() as url:
        idle = process.resident_bytes()
        ours, peer = rate(process.url, mixed_bodies(MODELS * PAIRS_EACH, 0)), rate(url, mixed_bodies(1_000_000, 0))
        yield Result(f"Pairs of {MODELS} models, mixed, against glue", ours / peer, "x", f"{ours:,.0f} events/s")

        scrapes = []
        for seed in range(1, 6):
            process.post(next(mixed_bodies(REQUEST, seed)))
            scrapes.append(seconds(lambda: process.get("/metrics")))
        series = process.get("/metrics").text.count('model="m0"')
        yield Result("A scrape, for each model that changed", min(scrapes) / MODELS * 1e3, " ms", f"{series} series")

        time.sleep(6)  # Freed memory goes back to the system every five seconds.
        resident, disk = (process.resident_bytes() - idle) / MB, process.metric("state_bytes") / MB
    detail = f"{disk / MODELS:.1f} MB on disk"
    yield Result(f"Resident for each model, after {PAIRS_EACH:,} pairs in a day", resident / MODELS, " MB", detail)
