"""Predictions, then their labels in random order, over HTTP with synced state."""

import time
from statistics import median

from tests.benchmarks.bench_http import against, in_turns
from tests.benchmarks.load import daemon, glue, join_bodies, one_window, pair_bodies, peak_megabytes, rate
from tests.benchmarks.result import Result, seconds


def with_a_million_held():
    with daemon(one_window()) as process:
        events_a_second = rate(process.url, join_bodies(1_000_000))
        assert process.report()["pending_predictions"] == 0
    return events_a_second


def run():
    bodies = pair_bodies(1_000_000)
    with glue() as url:
        peer, million = in_turns([lambda _: rate(url, bodies), lambda _: with_a_million_held()], rounds=3)
    yield against("Late labels with 1,000,000 ids held, against glue", million, peer, at_least=1.5)

    with daemon(one_window()) as process:
        ten_million = rate(process.url, join_bodies(10_000_000))
        yield against("The same with 10,000,000 held", [ten_million], [median(peer)], at_least=1)
        detail = f"{process.metric('state_bytes') / 10_000_000:.0f} bytes on disk for each id with its label"
        yield Result("Peak resident with 10,000,000 held", peak_megabytes(process.process), " MB", detail, at_most=350)

        process.reload(one_window(1_000_000))
        rate(process.url, bodies)
        # Leave nearly the longest journal that there can be: a checkpoint follows a reload.
        process.reload(one_window(1_000_000))
        time.sleep(1)
        rate(process.url, bodies[:180])
        before = process.window()
        process.kill()
        restart = seconds(process.start)
        assert process.window() == before
    yield Result("Restart after kill -9 with 10,000,000 held and a window of 1,000,000", restart, " s", at_most=5)
