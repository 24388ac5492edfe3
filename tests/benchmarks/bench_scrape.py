"""Scrapes of 20,000 streams with the default windows, from the request to the last byte."""

from statistics import median

import numpy as np

from tests.benchmarks.load import REQUEST, daemon, peak_megabytes, scored
from tests.benchmarks.result import Result, seconds

VALUES = 10_000
"""Of each of two segment fields."""
CONFIG = {"defaults": {"segments": ["country", "channel"]}, "limits": {"segments": 2 * VALUES}}
ROUNDS = 5


def give_each_stream(process, pairs, seed):
    """Without times, so that no pair enters a time window later than the others."""
    scores, labels = scored(pairs * VALUES, seed)
    channels = np.random.default_rng(seed).permutation(len(scores)) % VALUES
    lines = [
        f'{{"model":"fraud","version":"7","score":{score},"label":{label},'
        f'"country":"C{n % VALUES}","channel":"web-{channel}"}}\n'
        for n, (score, label, channel) in enumerate(zip(scores, labels, channels.tolist(), strict=True))
    ]
    for start in range(0, len(lines), 10 * REQUEST):
        body = lines[start : start + 10 * REQUEST]
        assert process.post("".join(body).encode()).json["accepted"] == len(body)
    # This waits until the pairs are in the windows, and reads no stream.
    assert process.report("model=none")["windows"] == []


def run(rounds=ROUNDS):
    changed, unchanged = [], []
    with daemon(CONFIG, "--in-memory") as process:
        give_each_stream(process, 100, seed=0)
        text = process.get("/metrics").body
        assert text.count(b"\naucwatch_positives{") == 3 * (2 * VALUES + 1)
        for seed in range(1, rounds + 1):
            give_each_stream(process, 1, seed)
            changed.append(seconds(lambda: process.get("/metrics")))
            unchanged.append(seconds(lambda: process.get("/metrics")))
        peak = peak_megabytes(process.process)
    series = text.count(b"\naucwatch_")
    for which, times in ("none", unchanged), ("all", changed):
        detail = (
            f"{min(times):.1f} to {max(times):.1f} s; {series:,} series in {len(text) / 1e6:.0f} MB; peak {peak:.0f} MB"
        )
        work = f"Time to scrape 20,000 streams of about 100 pairs, {which} of them changed"
        yield Result(work, median(times), " s", detail, at_most=3)
