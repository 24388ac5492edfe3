"""The forwarder beside a daemon that takes the same traffic itself. Work is processor time."""

import gzip

import psutil

from tests.benchmarks.load import MB, daemon, one_window, pair_bodies, peak_megabytes, rate, rate_of_clients
from tests.benchmarks.result import Result
from tests.support.outside import eventually

SINGLES = 20_000


def seconds(served):
    return sum(psutil.Process(served.process.pid).cpu_times()[:2])


def run():
    singles, batches = pair_bodies(SINGLES, size=1), pair_bodies(200_000)
    with daemon(one_window()) as shared, daemon(None, "--forward", shared.url) as pod:
        yield Result("Forwarder, resident when idle", pod.resident_bytes() / MB, " MB", at_most=60)

        def cost(send):
            before = seconds(pod), seconds(shared)
            send()
            eventually(lambda: pod.metric("forward_backlog_events") == 0)
            return seconds(pod) - before[0], seconds(shared) - before[1]

        _, direct = cost(lambda: rate_of_clients(shared.url, singles, 64))
        own, behind = cost(lambda: rate_of_clients(pod.url, singles, 64))
        for work, spent in (("the forwarder's", own), ("its daemon's", behind)):
            detail = f"{spent / SINGLES * 1e6:.0f} against {direct / SINGLES * 1e6:.0f} µs a request"
            yield Result(f"Requests of one event: {work} work, against a daemon's alone", spent / direct, "x", detail)

        large = b"".join(batches)
        cost(lambda: (rate(pod.url, batches), pod.post(large), pod.post(gzip.compress(large, 1))))
        assert shared.report()["accepted"] == 2 * SINGLES + 600_000
        detail = f"64 clients, requests of 5,000 events, and bodies of {len(large) / MB:.0f} MB"
        yield Result("Forwarder, peak resident under load", peak_megabytes(pod.process), " MB", detail, at_most=60)
