"""How soon a quiet model is watched, through `replay` with no config, and when a reference is cut short. Seeded."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import ndtri

import aucwatch
from aucsketch.drift.goal import Goal
from aucsketch.drift.reference import Learner
from aucsketch.pairs import Pairs
from aucwatch.monitor.signals.incidents import FALLS
from tests.benchmarks.result import Result
from tests.support.daemon import ClockedDaemon
from tests.support.drifting import simulate
from tests.support.quiet import A_DAY, FALLS_ON, frame_of, quiet_pairs, weekly_versions

RUNS = 100
AUTO = Goal(min_drop=0.02)


def replayed(seed, days, drop, weekly):
    for run in range(RUNS):
        pairs = quiet_pairs(np.random.default_rng([seed, run]), days, drop)
        frame = frame_of(pairs, version=weekly_versions(pairs)) if weekly else frame_of(pairs)
        yield aucwatch.replay(frame).to_dict(), pairs.time[0]


def first_page(report, start):
    """In days."""
    times = [each["time"] for each in report["drift"] if each["kind"] == "fire" and each["signal"] in FALLS]
    return (np.datetime64(times[0].removesuffix("Z"), "s").astype(float) - start) / 86_400 if times else np.inf


def quiet_model():
    for weekly in False, True:
        what = f"{A_DAY} a day{', weekly versions' * weekly}"
        reports = replayed(1, 30, 0.0, weekly)
        armed = sum(any("sequential" in row["firing"] for row in report["model_signals"]) for report, _ in reports)
        yield Result(f"{what}: watched within 30 days", 100 * armed / RUNS, "%", f"{RUNS} runs", at_least=100)
        paged = sum(first_page(*each) < np.inf for each in replayed(2, 365, 0.0, weekly))
        yield Result(f"{what}: unchanged runs that page in a year", 100 * paged / RUNS, "%", f"{RUNS} runs", at_most=5)
        for drop, at_least, at_most in ((0.1, 90, 40), (0.05, None, None)):
            delays = np.array([first_page(*each) for each in replayed(3, 365, drop, weekly)]) - FALLS_ON
            delays[delays < 0] = np.inf
            fall = f"{what}: a fall of {drop} on day {FALLS_ON}"
            yield Result(f"{fall} pages", 100 * np.isfinite(delays).mean(), "%", f"{RUNS} runs", at_least=at_least)
            yield Result(f"{fall}, median delay", float(np.median(delays)), " days", at_most=at_most)


def through_a_daemon():
    """A day's pairs in each request, with a restart every 50 days."""
    for drop in 0.0, 0.1:
        pairs, watched = quiet_pairs(np.random.default_rng(5), 365, drop), []
        with TemporaryDirectory() as folder, ClockedDaemon(Path(folder)) as daemon:
            pairs.time += daemon.now - pairs.time[0]
            for day in range(1, 366):
                daemon.advance(86_400)
                daemon.post(frame_of(pairs[(day - 1) * A_DAY : day * A_DAY]).to_dict("records"))
                if not watched and daemon.metric("model_watched"):
                    watched.append(day)
                if day % 50 == 0:
                    daemon.restart()
            delay = first_page(daemon.report(), pairs.time[0]) - FALLS_ON
        work, detail = f"{A_DAY} a day through a daemon: days to page, fall of {drop}", f"watched on day {watched[0]}"
        yield Result(work, delay, "", detail)


def following(aucs):
    def source(rng):
        label = rng.random(len(aucs)) < 0.1
        return Pairs(rng.standard_normal(len(aucs)) + label * 2**0.5 * ndtri(aucs), label, np.full(len(aucs), np.nan))

    return source


def cut_short():
    """A busy model: AUC 0.85 and 10% positives."""
    rows = np.arange(50_000)
    bursts = np.where(rows % 5000 < 500, rows - rows % 500 + rows % 50, rows)
    sources = {
        "no change": lambda rng: simulate(rng, len(rows)),
        "no change, AUC 0.97": lambda rng: simulate(rng, len(rows), 0.97),
        "bursts of repeats": lambda rng: simulate(rng, len(rows))[bursts],
        "three cycles of ±0.03": following(0.85 + 0.03 * np.sin(rows * 6 * np.pi / len(rows))),
        "a fall of 0.05 halfway": following(0.85 - 0.05 * (rows >= 25_000)),
        "a fall of 0.10 in the last tenth": following(0.85 - 0.1 * (rows >= 45_000)),
    }
    for what, source in sources.items():
        found = [Learner().take(source(np.random.default_rng([4, run])), AUTO)[1] for run in range(1000)]
        cut = sum(each.positives + each.negatives < len(rows) for each in found)
        detail = f"1,000 runs; mean reference {np.mean([each.auc for each in found]):.4f}"
        yield Result(f"references that are cut short, {what}", cut / 10, "%", detail)


def run():
    yield from quiet_model()
    yield from through_a_daemon()
    yield from cut_short()
