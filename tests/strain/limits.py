"""Each limit, at the limit and far past it. A refusal is quick, names its key, is counted and leaves the daemon well.

python -m tests.strain.limits [CASE...]
"""

import gzip
import shutil
import tempfile
from contextlib import contextmanager

from aucwatch.config.model import DAY, Limits
from tests.strain.overload import SCRAPE_TIMEOUT, connect, watched
from tests.strain.rig import run_cases, strained, timed
from tests.support.outside import eventually

DEFAULT = Limits()
CAP_MB = 512
PAIR = {"score": 0.5, "label": 1}


@contextmanager
def limited(key, limit, cap_megabytes=CAP_MB, **defaults):
    with strained({"limits": {key: limit}, "defaults": defaults}, cap_megabytes) as daemon:
        yield daemon
        before = daemon.report("segment=")["accepted"]
        assert daemon.post([PAIR]).status == daemon.get("/-/ready").status == 200
        assert daemon.report("segment=")["accepted"] == before + 1
        print(f"peak memory {daemon.peak_megabytes():.0f} MB, capped at {cap_megabytes}")


def table(header, line, numbers):
    return header + b"".join(line % n for n in numbers)


def takes(daemon, events, count):
    reply = daemon.post(events)
    assert (reply.json["accepted"], reply.json["rejected"]) == (count, 0), reply.text[:300]


def rejects(bounds, daemon, events, count, key, reason, accepted=0):
    series = f'rejected_events_total{{reason="{reason}"}}'
    before = daemon.figure(series)
    reply, seconds = timed(daemon.post, events)
    assert (reply.json["accepted"], reply.json["rejected"]) == (accepted, count), reply.text[:300]
    assert f"limits.{key}" in reply.json["errors"][0]["message"]
    assert daemon.figure(series) == before + count
    bounds.hold(f"rejecting {count:,}", seconds, 5, "s")


def body_bytes(bounds, limit=DEFAULT.body_bytes):
    full = b'{"score":0.5,"label":1}\n'.ljust(limit, b"\n")
    with limited("body_bytes", limit) as daemon:
        takes(daemon, full, 1)
        takes(daemon, gzip.compress(full), 1)
        for name, body in {
            "a byte too many": full + b"\n",
            "a byte too many, in chunks": iter([full, b"\n"]),
            "gzip of 300 times the limit": gzip.compress(full) * 300,
        }.items():
            reply, seconds = timed(daemon.request, "POST", "/v1/events", body)
            assert reply.status == 413
            assert "limits.body_bytes" in reply.json["error"]
            bounds.hold(f"refusing {name}", seconds, 2, "s")
        with connect(daemon, b"POST /v1/events HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % 2**40) as client:
            assert client.recv(12) == b"HTTP/1.1 413"
        assert daemon.figure('refused_requests_total{reason="body_too_large"}') == 4
        assert daemon.report()["accepted"] == 2


def line_bytes(bounds, limit=DEFAULT.line_bytes):
    def line(length):
        return b'{"score":0.5,"label":1,"note":"'.ljust(length - 2, b"x") + b'"}\n'

    with limited("line_bytes", limit) as daemon:
        takes(daemon, line(limit) * 3, 3)
        for length in limit + 1, limit * 30:
            rejects(bounds, daemon, line(50) + line(length) + line(50), 1, "line_bytes", "line_too_long", accepted=2)


def text_bytes(bounds, limit=DEFAULT.text_bytes):
    def events(text):
        return [PAIR | {field: text} for field in ("id", "model", "version", "c")]

    with limited("text_bytes", limit, segments=["c"]) as daemon:
        takes(daemon, events("é" * (limit // 2)), 4)
        for text in "é" * (limit // 2) + "x", "x" * limit * 4000:
            rejects(bounds, daemon, events(text), 4, "text_bytes", "text_too_long")


def future(bounds, limit=DEFAULT.future):
    with limited("future", f"{limit:.0f}s") as daemon:
        takes(daemon, [PAIR | {"time": daemon.now + limit}], 1)
        for ahead in limit + 1, 100 * 365 * DAY:
            rejects(bounds, daemon, [PAIR | {"time": daemon.now + ahead}], 1, "future", "future_time")


def versions(bounds, limit=DEFAULT.versions):
    def events(numbers):
        return table(b"model,score,label\n", b"m%d,1,1\n", numbers)

    with limited("versions", limit) as daemon:
        takes(daemon, [PAIR], 1)
        takes(daemon, events(range(1, limit)), limit - 1)
        rejects(bounds, daemon, events(range(limit, 101 * limit)), 100 * limit, "versions", "too_many_versions")
        assert len(daemon.report()["versions"]) == limit


def segments(bounds, limit=DEFAULT.segments):
    def events(numbers):
        return table(b"c,score,label\n", b"v%d,1,1\n", numbers)

    with limited("segments", limit, segments=["c"], windows=["1h"]) as daemon:
        takes(daemon, events(range(limit)), limit)
        assert daemon.report()["unsegmented"] == 0
        takes(daemon, events(range(limit, 101 * limit)), 100 * limit)
        report, seconds = timed(daemon.report)
        bounds.hold("the next report", seconds, SCRAPE_TIMEOUT, "s")
        assert (len(report["windows"]), report["windows"][0]["positives"]) == (limit + 1, 101 * limit)
        assert daemon.figure("unsegmented_events_total") == 100 * limit
        assert "limits.segments" in daemon.log


def window_pairs(bounds, limit=DEFAULT.window_pairs):
    # Every score is distinct, which costs the most.
    part = limit // 10
    body = b"score,label\n" + b"".join(b"%dPART,%d\n" % (n * 7919 % part + 1, n % 10 == 0) for n in range(part))
    with limited("window_pairs", limit, cap_megabytes=1500, windows=["24h"], drift={"enabled": False}) as daemon:
        for parts, truncated in (range(10), 0), (range(10, 20), 1):
            for number in parts:
                takes(daemon, body.replace(b"PART", b"%02d" % number), part)
            window, seconds = timed(daemon.window)
            assert (window["positives"] + window["negatives"], window["truncated"]) == (limit, truncated)
            print(f"after {parts.stop * part:,} pairs: {daemon.megabytes():.0f} MB")
            bounds.hold("a report", seconds, SCRAPE_TIMEOUT, "s")


def cohort_pairs(bounds, limit=DEFAULT.cohort_pairs):
    """No event is refused: a cohort closes early, and says so."""
    part = limit // 10
    body = b"score,label\n" + b"".join(b"%d,%d\n" % (n, n % 2) for n in range(part))
    with limited("cohort_pairs", limit, windows=[1000], labels={"cohort": "month"}) as daemon:
        for parts, warnings in (10, 0), (1, 1):
            for _ in range(parts):
                takes(daemon, body, part)
            daemon.advance(60)
            eventually(
                lambda n=warnings: sum("limits.cohort_pairs" in text for text in daemon.report()["warnings"]) == n
            )
        bounds.hold("peak memory", daemon.peak_megabytes(), 512, "MB")


def ids(bounds, limit=2_000_000):
    """At the end, all the waits run out in one tick."""
    part, labels = limit // 10, {"wait": "1h", "release": "on_maturity", "missing": "negative"}
    with limited("ids", limit, windows=[limit], labels=labels) as daemon:
        for start in range(0, limit, part):
            takes(daemon, table(b"id,score\n", b"x%d,0.5\n", range(start, start + part)), part)
        rejects(bounds, daemon, table(b"id,score\n", b"y%d,0.5\n", range(part)), part, "ids", "too_many_ids")
        takes(daemon, [{"id": "x1", "label": 1}], 1)
        daemon.advance(301)
        eventually(lambda: "labels.sample or labels.wait" in daemon.log)
        with watched(daemon, bounds):
            daemon.advance(DAY)
            eventually(lambda: daemon.report()["pending_predictions"] < limit)
            bounds.hold("a sender's wait meanwhile", timed(takes, daemon, [{"id": "z", "score": 1}], 1)[1], 30, "s")
        assert (daemon.window()["positives"], daemon.window()["negatives"]) == (1, limit - 1)


def free_disk_bytes(bounds):
    """The limit is moved past what is free, so that no disk has to be filled."""
    with limited("free_disk_bytes", DEFAULT.free_disk_bytes) as daemon:
        takes(daemon, [PAIR], 1)
        free = shutil.disk_usage(tempfile.gettempdir()).free
        assert daemon.reload({"limits": {"free_disk_bytes": 2 * free}}).status == 200
        for count in 1, 200_000:
            reply, seconds = timed(daemon.post, b'{"score":0.5,"label":1}\n' * count)
            assert (reply.status, reply.headers["Retry-After"]) == (503, "5")
            assert "limits.free_disk_bytes" in reply.json["error"]
            bounds.hold(f"refusing {count:,}", seconds, 2, "s")
        assert daemon.figure('refused_requests_total{reason="writes_refused"}') == 2
        assert daemon.report()["accepted"] == 1
        assert daemon.reload({}).status == 200


if __name__ == "__main__":
    run_cases(
        body_bytes, line_bytes, text_bytes, future, versions, segments, free_disk_bytes, ids, window_pairs, cohort_pairs
    )
