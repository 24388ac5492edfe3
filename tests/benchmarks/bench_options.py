"""What the early warning and features cost, each beside the same traffic without it."""

import json

import numpy as np

from tests.benchmarks.bench_http import against, in_turns
from tests.benchmarks.load import REQUEST, daemon, id_of, join_bodies, one_window, peak_megabytes, rate, scored
from tests.benchmarks.result import Result

FEATURES = [f"f{n}" for n in range(20)]
EARLY = one_window(labels={"wait": "90d", "release": "on_maturity", "missing": "negative"}, drift={"early": True})


def chargebacks(config):
    with daemon(config) as process:
        return rate(process.url, join_bodies(10_000_000, only_positives=True)), peak_megabytes(process.process)


def featured_bodies(count, seed):
    """Predictions with sixteen numbers and four categories."""
    rng, lines = np.random.default_rng(seed), []
    numbers, categories = rng.normal(size=(count, 16)).round(3).tolist(), rng.integers(0, 8, (count, 4)).tolist()
    for n, (score, own, kinds) in enumerate(zip(scored(count, seed)[0], numbers, categories, strict=True)):
        values = dict(zip(FEATURES, own + [f"kind-{kind}" for kind in kinds], strict=True))
        lines.append(json.dumps({"id": id_of(seed * count + n), "score": score} | values) + "\n")
    return ["".join(lines[start : start + REQUEST]).encode() for start in range(0, count, REQUEST)]


def features(count=100_000, rounds=5):
    bodies = [featured_bodies(count, seed) for seed in range(rounds + 1)]
    with daemon(one_window()) as ignoring, daemon(one_window(features=FEATURES)) as watching:
        both = ignoring, watching
        without, watched = in_turns([lambda n, url=each.url: rate(url, bodies[n]) for each in both], rounds)
        for each in both:
            each.stop()  # This leaves a checkpoint and no journal.
        sizes = [sum(file.stat().st_size for file in each.folder.rglob("*.rows")) for each in both]
    yield against("Predictions with 20 features, against the same ignored", watched, without, at_least=0.5)
    extra = (sizes[1] - sizes[0]) / (count * (rounds + 1))
    yield Result("State for the features of a waiting prediction", extra, " bytes", at_most=32)


def run():
    yield from features()
    (plain, plain_peak), (early, early_peak) = chargebacks(one_window()), chargebacks(EARLY)
    yield against(
        "10,000,000 predictions and their positives with early, against on_label", [early], [plain], at_least=0.8
    )
    yield Result("Peak resident of the same", early_peak / plain_peak, "x", f"{early_peak:.0f} MB", at_most=1.3)
