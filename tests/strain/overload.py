"""Too many clients, and clients that behave badly: memory stays bounded, and scrapes and health checks answer.

python -m tests.strain.overload [CASE...]
"""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from tests.benchmarks.load import scored
from tests.strain.rig import run_cases, strained, timed

SCRAPE_TIMEOUT, PROBE_TIMEOUT = 10, 1
"""The defaults of Prometheus and of Kubernetes."""


@contextmanager
def watched(daemon, bounds, most_megabytes=512):
    done = threading.Event()

    def worst_latency(path, pause):
        worst = 0.0
        while True:
            reply, seconds = timed(daemon.get, path)
            assert reply.status == 200
            worst = max(worst, seconds)
            if done.wait(pause):
                return worst

    with ThreadPoolExecutor(2) as pool:
        scrapes, probes = pool.submit(worst_latency, "/metrics", 2), pool.submit(worst_latency, "/-/healthy", 0.1)
        try:
            yield
        finally:
            done.set()
    bounds.hold("slowest scrape", scrapes.result(), SCRAPE_TIMEOUT, "s")
    bounds.hold("slowest health check", probes.result(), PROBE_TIMEOUT, "s")
    bounds.hold("peak memory", daemon.peak_megabytes(), most_megabytes, "MB")


def connect(daemon, sent):
    connection = socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port), timeout=30)
    connection.sendall(sent)
    return connection


def pairs(count, values=1):
    rows = enumerate(zip(*scored(count, seed=0), strict=True))
    return "".join(f'{{"score":{score},"label":{label},"c":"{n % values}"}}\n' for n, (score, label) in rows).encode()


def flood(bounds, clients, events, rounds):
    body = pairs(events)
    with strained({"defaults": {"windows": [10_000, 100_000]}}) as daemon, watched(daemon, bounds):
        with ThreadPoolExecutor(clients) as pool:
            replies, seconds = timed(list, pool.map(daemon.post, [body] * clients * rounds))
        assert {reply.json["accepted"] for reply in replies} == {events}
        assert daemon.report()["accepted"] == events * len(replies)
        print(f"{clients} clients sent {len(replies)} bodies of {len(body) / 1e6:.1f} MB in {seconds:.0f} s")


def large_bodies(bounds):
    flood(bounds, clients=16, events=600_000, rounds=1)


def many_senders(bounds):
    flood(bounds, clients=300, events=10_000, rounds=2)


def slow_clients(bounds):
    head = declaring(1_000_000)
    begun = head + pairs(1000)
    with strained() as daemon, watched(daemon, bounds), ExitStack() as held:
        stalled = [held.enter_context(connect(daemon, sent)) for sent in (b"", head[:20], begun) * 250]
        for _ in range(200):
            connect(daemon, begun).close()
        reply, seconds = timed(daemon.post, pairs(10_000))
        bounds.hold("a sound sender's wait", seconds, 5, "s")
        assert {connection.recv(12) for connection in stalled} == {b"", b"HTTP/1.1 408"}
        assert daemon.report()["accepted"] == reply.json["accepted"] == 10_000
        assert daemon.figure('refused_requests_total{reason="slow_client"}') == 250


def declaring(size):
    return b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % size


def broken_uploads(bounds):
    begun = declaring(20 * 2**20) + b" " * (10 * 2**20)
    with strained() as daemon, watched(daemon, bounds, most_megabytes=200), ThreadPoolExecutor(100) as pool:
        for _ in range(3):
            list(pool.map(lambda _: connect(daemon, begun).close(), range(100)))
        assert daemon.post(pairs(10_000)).json["accepted"] == 10_000


def stalled_uploads(bounds):
    begun = declaring(2 * 2**20) + b" " * (2 * 2**20 - 100)
    with strained() as daemon, watched(daemon, bounds, most_megabytes=200), ExitStack() as held:
        stalled = [held.enter_context(connect(daemon, begun)) for _ in range(100)]
        bounds.hold("a sound sender's wait", timed(daemon.post, pairs(15_000))[1], 5, "s")
        answers, seconds = timed(lambda: {connection.recv(12) for connection in stalled})
        assert answers == {b"HTTP/1.1 408"}
        bounds.hold("the last refusal", seconds, 30, "s")


@contextmanager
def many_streams():
    with strained({"defaults": {"segments": ["c"]}}, cap_megabytes=2000) as daemon:
        assert daemon.post(pairs(400_000, values=2000)).status == 200
        print(f"a scrape of 2,000 streams takes {timed(daemon.get, '/metrics')[1]:.1f} s, then", end=" ")
        print(f"{timed(daemon.get, '/metrics')[1]:.1f} s; the daemon holds {daemon.megabytes():.0f} MB")
        yield daemon


def many_readers(bounds):
    with many_streams() as daemon, watched(daemon, bounds), ThreadPoolExecutor(24) as pool:
        paths = ["/v1/report", "/v1/report", "/v1/curves", "/metrics", "/metrics", "/metrics"] * 4
        replies = pool.map(daemon.get, paths)
        time.sleep(1)
        bounds.hold("a sender's wait", timed(daemon.post, pairs(10))[1], 5, "s")
        for path, reply in dict(zip(paths, replies, strict=True)).items():
            assert reply.status == 200
            print(f"{path} has {len(reply.body) / 1e6:.0f} MB")


def readers_that_never_read(bounds):
    with many_streams() as daemon, watched(daemon, bounds), ExitStack() as held:
        for path in [b"/v1/report"] * 60 + [b"/metrics"] * 100 + [b"/v1/curves"] * 4:
            request = b"GET %b HTTP/1.1\r\nHost: localhost\r\n\r\n" % path
            held.enter_context(connect(daemon, request))
            connect(daemon, request).close()
        print(f"a report behind them took {timed(daemon.report)[1]:.0f} s")


if __name__ == "__main__":
    run_cases(
        large_bodies, many_senders, slow_clients, broken_uploads, stalled_uploads, many_readers, readers_that_never_read
    )
