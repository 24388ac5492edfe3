"""From HTTP to the gauges, beside the glue baseline. Each ratio is the median of five rounds on full windows."""

import os
import threading
import time
from contextlib import ExitStack
from statistics import median

import psutil

from tests.benchmarks.load import MB, daemon, glue, one_window, pair_bodies, peak_megabytes, rate, rate_of_clients
from tests.benchmarks.result import Result

ROUND = 1_000_000
ROUNDS = 5
SEGMENTED = {"defaults": {"segments": ["country", "channel"]}}


def in_turns(measures, rounds=ROUNDS):
    """Each measure's rates, after a round that fills the windows. Turns let a change of load fall on all alike."""
    taken = [[measure(number) for measure in measures] for number in range(rounds + 1)]
    return list(zip(*taken[1:], strict=True))


def against(work, ours, theirs, **target):
    ratios = [our / their for our, their in zip(ours, theirs, strict=True)]
    detail = f"{median(ours):,.0f} against {median(theirs):,.0f} events/s"
    spread = f"; rounds gave {min(ratios):.2f} to {max(ratios):.2f}" if len(ratios) > 1 else ""
    return Result(work, median(ratios), "x", detail + spread, **target)


def run():
    rounds = [pair_bodies(ROUND, seed=seed) for seed in range(ROUNDS + 1)]
    yield from pairs(rounds)
    yield from two_cores(rounds)
    yield from single_events()

    with daemon(one_window()) as small, daemon(one_window(1_000_000)) as large:
        small, large = in_turns([lambda n, url=url: rate(url, rounds[n]) for url in (small.url, large.url)])
    yield against("Time for each event with ten times the window (1,000,000)", small, large, at_most=2)
    yield from more_streams(rounds)
    yield from under_scrapes(rounds)
    yield from footprint(rounds[0])


def pairs(rounds):
    with ExitStack() as running:
        urls = [running.enter_context(glue())] + [
            running.enter_context(daemon(*arguments)).url
            for arguments in [
                (one_window(drift={"enabled": False}), "--in-memory"),
                (one_window(), "--in-memory"),
                (one_window(),),
                (SEGMENTED,),
            ]
        ]
        peer, no_signals, in_memory, synced, segmented = in_turns(
            [lambda n, url=url: rate(url, rounds[n]) for url in urls]
        )
    yield against("HTTP pairs in memory, one window, no signals, against glue", no_signals, peer, at_least=4)
    yield against("The same with all signals, against glue", in_memory, peer, at_least=4)
    yield against("All signals against none", in_memory, no_signals, at_least=0.75)
    yield against("HTTP pairs, synced, all signals, one window, against glue", synced, peer, at_least=6)
    yield against("The same with the default windows and 21 streams", segmented, peer, at_least=3)


def single_events():
    singles = pair_bodies(30_000, size=1)
    with glue() as url, daemon(one_window()) as ours:
        peer, ours = in_turns([lambda _, url=url: rate_of_clients(url, singles, 64) for url in (url, ours.url)])
    yield against("Requests of one event from 64 clients, synced, against glue", ours, peer, at_least=1)


def two_cores(rounds):
    """The clients may run on either core, so the daemon that has two must share them."""
    if not hasattr(os, "sched_getaffinity") or len(cores := sorted(os.sched_getaffinity(0))) < 2:
        return
    with daemon(one_window()) as one, daemon(one_window()) as two:
        for process, allowed in (one, cores[:1]), (two, cores[:2]):
            for thread in psutil.Process(process.process.pid).threads():
                os.sched_setaffinity(thread.id, allowed)
        for clients, who in (1, "one client"), (4, "four clients"):
            measures = [lambda n, url=p.url, c=clients: rate_of_clients(url, rounds[n], c) for p in (one, two)]
            on_one, on_two = in_turns(measures)
            yield against(f"Synced pairs from {who} on two cores, against one", on_two, on_one, at_least=1.5)


def more_streams(rounds):
    wide = [pair_bodies(ROUND, values=100, seed=seed) for seed in range(ROUNDS + 1)]
    with daemon(SEGMENTED) as few, daemon(SEGMENTED) as many:
        of_few, of_many = in_turns([lambda n: rate(few.url, rounds[n]), lambda n: rate(many.url, wide[n])])
    yield against("Time for each event with ten times the streams (201 against 21)", of_few, of_many, at_most=2)


def under_scrapes(rounds):
    """Long enough for several scrapes, each of a changed window of 1,000,000."""
    traffic = [body for bodies in rounds for body in bodies] * 2
    with daemon(one_window(1_000_000)) as process:
        rate(process.url, rounds[0])
        alone, done = rate(process.url, traffic), threading.Event()

        def scrape():
            while not done.wait(5):
                process.get("/metrics")

        (scraper := threading.Thread(target=scrape)).start()
        scraped = rate(process.url, traffic)
        done.set()
        scraper.join()
    yield against("Ingestion under a scrape every 5 s, against none", [scraped], [alone], at_least=0.8)


def footprint(million):
    starts = []
    for _ in range(5):
        start = time.perf_counter()
        with daemon() as process:
            starts.append(time.perf_counter() - start)
            process.get("/metrics")
            idle = process.resident_bytes() / MB
    yield Result("Start to ready, with a new state folder", median(starts), " s", at_most=1)
    yield Result("Resident when idle", idle, " MB", at_most=80)
    with daemon() as process:
        rate(process.url, million)
        detail = f"peak {peak_megabytes(process.process):.0f} MB"
        resident = process.resident_bytes() / MB
    yield Result("Resident with the default config after 1,000,000 pairs", resident, " MB", detail, at_most=250)
