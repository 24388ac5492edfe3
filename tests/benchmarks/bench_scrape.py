"""Scrapes of 20,000 streams with the default windows, gzipped as Prometheus asks, from the request to the last byte."""

import gzip
import time
from functools import partial
from statistics import median

from tests.benchmarks.load import MB, REQUEST, daemon, peak_megabytes, scored
from tests.benchmarks.result import Result, seconds

VALUES = 10_000
"""Of each of two segment fields."""
CONFIG = {"defaults": {"segments": ["country", "channel"]}, "limits": {"segments": 2 * VALUES}}
ROUNDS = 5


def give_each_stream(process, pairs, seed, age=0):
    scores, labels = scored(pairs * VALUES, seed)
    made = time.time() - age
    lines = [
        f'{{"model":"fraud","version":"7","score":{score},"label":{label},"time":{made:.3f},'
        f'"country":"C{n // pairs}","channel":"web-{(n + pairs // 2) // pairs % VALUES}"}}\n'
        for n, (score, label) in enumerate(zip(scores, labels, strict=True))
    ]
    for start in range(0, len(lines), 10 * REQUEST):
        body = lines[start : start + 10 * REQUEST]
        assert process.post("".join(body).encode()).json["accepted"] == len(body)
    # This waits until the pairs are in the windows, and reads no stream.
    assert process.report("model=none")["windows"] == []


def run():
    times = {"none has changed": [], "all have changed": [], "all have changed, and have pairs older than a day": []}
    unchanged, changed, older = times.values()
    with daemon(CONFIG, "--in-memory") as process:
        give_each_stream(process, 100, seed=0)
        scrape = partial(process.request, "GET", "/metrics", headers={"Accept-Encoding": "gzip"})
        text = gzip.decompress(packed := scrape().body)
        assert text.count(b"\naucwatch_positives{") == 3 * (2 * VALUES + 1)
        for seed in range(1, ROUNDS + 1):
            give_each_stream(process, 1, seed)
            changed.append(seconds(scrape))
            unchanged.append(seconds(scrape))
        # So far a stream's three windows have held the same pairs, and have shared their figures.
        give_each_stream(process, 1, ROUNDS + 1, age=2 * 86_400)
        for seed in range(ROUNDS + 2, 2 * ROUNDS + 2):
            give_each_stream(process, 1, seed)
            older.append(seconds(scrape))
        peak = peak_megabytes(process.process)
    series = text.count(b"\naucwatch_")
    for case, took in times.items():
        size = f"{series:,} series in {len(text) / MB:.0f} MB, or {len(packed) / MB:.0f} gzipped"
        detail = f"{min(took):.1f} to {max(took):.1f} s; {size}; peak {peak:.0f} MB"
        yield Result(f"Scrape of 20,000 streams of about 100 pairs; {case}", median(took), " s", detail, at_most=3)
