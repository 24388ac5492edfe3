"""Predictions, then their labels in random order, over HTTP with synced state; and restarts and a recompute of them."""

import os
import threading
import time
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from statistics import median

from tests.benchmarks.bench_http import against, in_turns
from tests.benchmarks.load import MB, REQUEST, daemon, glue, join_bodies, one_window, pair_bodies, peak_megabytes, rate
from tests.benchmarks.result import Result, seconds
from tests.support.outside import eventually

MILLION = 1_000_000


def with_a_million_held():
    with daemon(one_window()) as process:
        events_a_second = rate(process.url, join_bodies(MILLION))
        assert process.report()["pending_predictions"] == 0
    return events_a_second


@contextmanager
def heap_samples(process):
    """Resident memory less the pages of mapped files, which the system takes back when it needs them."""
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(0.05):
            status = Path(f"/proc/{process.pid}/status").read_text()
            samples.append(int(status.split("RssAnon:")[1].split()[0]) * 1024 / MB)

    (thread := threading.Thread(target=sample)).start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def files(process):
    return [path for path in process.folder.rglob("*") if path.suffix in (".rows", ".db")]


def restart(process):
    before = process.window()
    process.kill()
    spent = seconds(process.start)
    assert process.window() == before
    return spent


def recompute(process):
    """Change the windows, and write a request every 50 ms until the new figures are served."""
    waits, bodies, start = [], iter(pair_bodies(200_000, size=100)), time.perf_counter()
    assert process.reload(one_window(MILLION)).status == 200
    while process.metric("recomputing", model="fraud"):
        for body in islice(bodies, 5):
            waits.append(seconds(lambda body=body: process.post(body)))
            time.sleep(0.05)
    spent = time.perf_counter() - start
    assert process.window()["positives"] + process.window()["negatives"] == MILLION
    yield Result("Recompute of 10,000,000 predictions and their labels", spent, " s", at_most=15)
    yield Result("The longest wait of a write meanwhile", max(waits), " s", f"of {len(waits)} writes", at_most=1)


def run():
    bodies = pair_bodies(MILLION)
    with glue() as url:
        peer, million = in_turns([lambda _: rate(url, bodies), lambda _: with_a_million_held()], rounds=3)
    yield against("Late labels with 1,000,000 ids held, against glue", million, peer, at_least=3)

    with daemon(one_window()) as process:
        with heap_samples(process.process) as heap:
            ten_million = rate(process.url, join_bodies(10 * MILLION))
        yield against("The same with 10,000,000 held", [ten_million], [median(peer)], at_least=2.5)
        detail = f"{heap[-1]:.0f} MB at the end; {peak_megabytes(process.process):.0f} MB with mapped files"
        yield Result("Peak heap with 10,000,000 held", max(heap), " MB", detail, at_most=200)
        yield Result("Restart after kill -9 with 10,000,000 held", restart(process), " s", at_most=3)
        size = sum(path.stat().st_size for path in files(process)) / (10 * MILLION)
        yield Result("Disk for a prediction and its label", size, " bytes", at_most=100)
        yield from recompute(process)

        for first in range(10 * MILLION, 50 * MILLION, 10 * MILLION):
            rate(process.url, islice(join_bodies(10 * MILLION, first=first), 10 * MILLION // REQUEST))
        detail = "a fifth of them labelled"
        yield Result("Restart after kill -9 with 50,000,000 held", restart(process), " s", detail, at_most=10)

        labels = list(islice(join_bodies(30 * MILLION, first=10 * MILLION, only_labels=True), 8))
        eventually(lambda: not process.metric("recomputing", model="fraud"))
        for path in files(process):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        yield against("Labels whose predictions are not in the file cache", [rate(process.url, labels)], [median(peer)])
