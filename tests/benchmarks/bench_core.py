"""The core and the windows: speed beside River's rolling AUC, growth with the window, and memory for each pair."""

import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from aucsketch import SlidingAUC
from aucsketch.pairs import Pairs
from aucsketch.windows import CountWindow, PairLog, TimeWindow
from tests.benchmarks.result import Result

BATCH = 5_000
TIMED = 200_000
ROUNDS = 5
MILLION = 1_000_000
RIVER, RIVER_WANTED = Path(__file__).parents[2] / "build/river-0.28", "river==0.28.*"


def draw(rng, count):
    """Distinct scores, a tenth of them positive."""
    labels = rng.random(count) < 0.1
    return labels, rng.normal(labels, 1)


def nanoseconds(work, *arguments):
    """Processor time for each of TIMED pairs."""
    start = time.process_time()
    work(*arguments)
    return (time.process_time() - start) / TIMED * 1e9


def river_folder():
    """River's first exact AUC is in 0.28. The project's own River stays as it is, since the glue is faster on that."""
    if not (RIVER / "river").is_dir():
        subprocess.check_call([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", RIVER, RIVER_WANTED])
    return str(RIVER)


def against_river(size, folder):
    """For a process that has not imported River."""
    sys.path.insert(0, folder)
    import river
    from river import metrics, utils

    assert river.__file__.startswith(folder)
    ours, theirs, rng = SlidingAUC(size), utils.Rolling(metrics.ROCAUC, window_size=size), np.random.default_rng(0)
    # A batch as long as the window would replace it, and never slide it.
    batch = min(BATCH, size // 2)

    def update_ours(labels, scores):
        for start in range(0, len(labels), batch):
            ours.update_many(labels[start : start + batch], scores[start : start + batch])

    def update_theirs(labels, scores):
        for label, score in zip(labels, scores, strict=True):
            theirs.update(label, score)

    def one_round(count):
        labels, scores = draw(rng, count)
        return nanoseconds(update_ours, labels, scores), nanoseconds(update_theirs, labels.tolist(), scores.tolist())

    one_round(2 * size)
    our_time, their_time = np.min([one_round(TIMED) for _ in range(ROUNDS)], axis=0)
    assert abs(ours.auc - theirs.get()) < 1e-9
    detail = f"{our_time:.0f} ns a pair in batches of {batch:,}; River {river.__version__} {their_time:.0f} ns"
    work = f"`update_many` against River's rolling `ROCAUC`, window of {size:,}"
    return Result(work, their_time / our_time, "x", detail, at_least=2)


def in_a_new_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


class Stream:
    """A log and one window, driven as the daemon drives them, at one pair a second."""

    def __init__(self, kind, size):
        self.log, self.rng = PairLog(), np.random.default_rng(0)
        self.disorder = size if kind == "shuffled time" else 0
        self.late_labels = kind == "count, late labels"
        if "time" in kind:
            # Pairs come half the disorder late on average, so this span holds `size` of them.
            self.window = TimeWindow(self.log, size + self.disorder / 2, 100 * MILLION, ranked=True)
        else:
            self.window = CountWindow(self.log, None if kind == "growing" else size, ranked=True)

    def batches(self, count):
        for first in range(self.log.end, self.log.end + count, BATCH):
            labels, scores = draw(self.rng, BATCH)
            times = first + np.arange(BATCH) - self.disorder * self.rng.random(BATCH)
            yield Pairs(scores, labels, times, times - 60 if self.late_labels else None)

    def feed(self, batches):
        for pairs in batches:
            self.log.append(pairs)
            self.window.advance(self.log.end, float(self.log.end))
            self.log.trim([self.window])
            # A window that nobody reads puts off its work.
            assert self.window.auc


def window_time(kind, size):
    stream = Stream(kind, size)
    stream.feed(stream.batches(size if kind == "growing" else 2 * size))
    # The mean, not the best: a time window does some of its work in occasional large merges.
    return np.mean([nanoseconds(stream.feed, list(stream.batches(TIMED))) for _ in range(ROUNDS)])


def growth(kind, size):
    small, large = window_time(kind, size // 10), window_time(kind, size)
    detail = f"{small:.0f} ns, then {large:.0f} ns"
    return Result(f"Time a pair, {kind} window, {size:,} against a tenth", large / small, "x", detail, at_most=2)


def resident_bytes_a_pair(kind):
    """How far the process grows while a window of a million fills and then slides through three million more."""
    rng, process = np.random.default_rng(0), psutil.Process()
    before = process.memory_info().rss
    if kind == "SlidingAUC":
        window = SlidingAUC(MILLION)
        for _ in range(4 * MILLION // BATCH):
            window.update_many(*draw(rng, BATCH))
    else:
        stream = Stream(kind, MILLION)
        stream.feed(stream.batches(4 * MILLION))
        window = stream.window
    return (process.memory_info().rss - before) / len(window)


def memory(kind, at_most):
    size = in_a_new_process(resident_bytes_a_pair, kind)  # It has no freed memory to reuse.
    return Result(f"Memory a pair, window of 1,000,000: {kind}", size, " bytes", "resident, sliding", at_most=at_most)


def run():
    for size in (1_000, 100_000, MILLION):
        yield in_a_new_process(against_river, size, river_folder())
    for kind in ("count", "time", "shuffled time"):
        yield growth(kind, MILLION)
    yield growth("growing", 5 * MILLION)
    for kind in ("SlidingAUC", "count", "count, late labels"):
        yield memory(kind, at_most=48)
    for kind in ("time", "shuffled time"):
        yield memory(kind, at_most=None)
