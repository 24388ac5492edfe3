"""How long writes wait at half of the top rate, with 1,000 streams, a scrape every 5 s and the status page open.

The run passes through checkpoints, and then through two million waits that end at once, which takes a recompute.
An answer is timed from when its write was due, so one pause counts against every write that it holds up.
"""

import http.client
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from urllib.parse import urlsplit

import numpy as np

from tests.benchmarks.load import REQUEST, id_of, rate, scored
from tests.benchmarks.result import Result
from tests.strain.rig import strained

STREAMS, WAITS, WAIT = 1000, 2_000_000, 3600
PAIRS, WRITE, SENDERS = 1_000_000, 1000, 8
SECONDS, SLICE, LONGEST_BURST = 30, 5, 120
CONFIG = {
    "defaults": {"segments": ["shop"], "labels": {"wait": f"{WAIT}s", "release": "on_maturity", "missing": "negative"}}
}
PAGE = "/-/page/overview", "/-/page/detail?model=fraud&version=&segment="


def bodies(events, size, pairs):
    """The shops and the whole make up the streams."""
    scores, labels = scored(events, seed=int(pairs))
    shops = np.random.default_rng(0).integers(STREAMS - 1, size=events).tolist()
    for start in range(0, events, size):
        rows = range(start, start + size)
        rest = (f'"label":{labels[n]}' if pairs else f'"id":"{id_of(n)}"' for n in rows)
        lines = (
            f'{{"model":"fraud","score":{scores[n]},"shop":"{shops[n]}",{each}}}\n'
            for n, each in zip(rows, rest, strict=True)
        )
        yield "".join(lines).encode()


@contextmanager
def repeating(*chores):
    """Each chore is a function, and the seconds from one call to the next."""
    stop = threading.Event()

    def repeat(work, seconds):
        due = time.monotonic()
        while not stop.wait(max(0, due - time.monotonic())):
            due = time.monotonic() + seconds
            work()

    with ThreadPoolExecutor(len(chores)) as threads:
        running = [threads.submit(repeat, *chore) for chore in chores]
        try:
            yield
        finally:
            stop.set()
    for each in running:
        each.result()


def answer_times(url, writes, a_second, seconds):
    numbers, began = count(), time.perf_counter()
    times = np.zeros(int(seconds * a_second))

    def send(_):
        with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
            while (number := next(numbers)) < len(times):
                due = began + number / a_second
                time.sleep(max(0, due - time.perf_counter()))
                connection.request("POST", "/v1/events", writes[number % len(writes)])
                assert json.load(connection.getresponse())["accepted"] == WRITE
                times[number] = time.perf_counter() - due

    with ThreadPoolExecutor(SENDERS) as threads:
        list(threads.map(send, range(SENDERS)))
    return times


def figures(name, times, a_second):
    detail = f"{len(times):,} writes of {WRITE:,} pairs, at {a_second * WRITE:,.0f} pairs a second"
    yield Result(f"Answer time {name}, 99th percentile", 1000 * np.quantile(times, 0.99), " ms", detail, at_most=100)
    yield Result(f"Answer time {name}, worst", 1000 * times.max(), " ms", at_most=1000)


def run():
    writes = list(bodies(PAIRS, WRITE, pairs=True))
    with strained(CONFIG, cap_megabytes=4000) as daemon:
        last = [time.monotonic()]

        def pass_time():
            before, last[0] = last[0], time.monotonic()
            daemon.advance(last[0] - before + (jumps.pop() if jumps else 0))

        def scrape():
            pending.append(daemon.figure('pending_predictions{model="fraud",version=""}'))

        def poll():
            assert all(daemon.get(path).status == 200 for path in PAGE)

        jumps, pending, burst = [], [], []
        with repeating((pass_time, 0.05)):
            rate(daemon.url, bodies(WAITS, REQUEST, pairs=False))
            half = rate(daemon.url, writes) / 2 / WRITE
            with repeating((scrape, 5), (poll, 2)):
                yield from figures("through checkpoints", answer_times(daemon.url, writes, half, SECONDS), half)
                assert pending[-1] == WAITS
                jumps.append(2 * WAIT)
                began = time.monotonic()
                while pending[-1] and time.monotonic() < began + LONGEST_BURST:
                    burst.append(answer_times(daemon.url, writes, half, SLICE))
                took, left = time.monotonic() - began, pending[-1]
    yield from figures(f"while {WAITS:,} waits end", np.concatenate(burst), half)
    detail = f"{left:,.0f} had not ended when the run gave up" if left else "as the scrapes show it"
    yield Result("Time until those waits have ended", took, " s", detail, at_most=LONGEST_BURST)
