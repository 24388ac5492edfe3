"""Each limit, at the limit and far past it. A refusal is quick, names its key, is counted and leaves the daemon well.

python -m tests.strain.limits [CASE...]

Every daemon has features, cohorts, corrections and all signals on, unless its case says otherwise.
"""

import gzip
import shutil
import tempfile
import time
from contextlib import contextmanager
from itertools import takewhile
from os.path import getsize

import numpy as np

from aucwatch.config.document import MAX_BYTES, MAX_VALUES
from aucwatch.config.model import DAY, MIB, Forward, Limits
from tests.benchmarks.load import MB
from tests.strain.overload import SCRAPE_TIMEOUT, connect, watched
from tests.strain.rig import run_cases, strained, timed
from tests.support.daemon import json_lines
from tests.support.outside import eventually

DEFAULT, SPOOL_BYTES = Limits(), Forward("").spool_bytes
CAP_MB = 512
PAIR = {"score": 0.5, "label": 1}
LABELS = {"wait": "7d", "release": "on_maturity", "missing": "negative", "correct_for": "1d"}


@contextmanager
def limited(key, limit, cap_megabytes=CAP_MB, **defaults):
    defaults = {"features": ["amount", "c"]} | defaults | {"labels": LABELS | defaults.get("labels", {})}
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
        with connect(
            daemon, b"POST /v1/events HTTP/1.1\r\nHost: [::1]\r\nContent-Length: %d\r\n\r\n" % 2**40
        ) as client:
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
    with limited("window_pairs", limit, cap_megabytes=1500, windows=["24h"]) as daemon:
        for parts, truncated in (range(10), 0), (range(10, 20), 1):
            for number in parts:
                takes(daemon, body.replace(b"PART", b"%02d" % number), part)
            window, seconds = timed(daemon.window)
            assert (window["positives"] + window["negatives"], window["truncated"]) == (limit, truncated)
            print(f"after {parts.stop * part:,} pairs: {daemon.megabytes():.0f} MB")
            bounds.hold("a report", seconds, SCRAPE_TIMEOUT, "s")


def classes(bounds, count=100, events=200_000):
    """The default windows of a model with many classes. A reload recomputes it, and a start follows a kill."""
    rng, part, names = np.random.default_rng(0), 2000, [f"c{n}" for n in range(count)]
    config, cap = {"defaults": {"classes": names}}, 1024
    with strained(config, cap) as daemon:
        before, held = daemon.megabytes(), DEFAULT.window_pairs // count

        def hold_memory(when):
            eventually(lambda: not daemon.report("segment=&window=10000")["recomputing"], 300)
            # At rest: a checkpoint or the page's timeline may be at work on a copy of a window.
            least = min(time.sleep(1) or daemon.megabytes() for _ in range(30))
            bounds.hold(f"memory for each pair held, {when}", (least - before) * MB / held, 1500, "bytes")

        for _ in range(events // part):
            labels, scores = rng.integers(count, size=part), rng.random((part, count))
            scores[np.arange(part), labels] += 0.5
            rows = zip((scores / scores.sum(1, keepdims=True)).round(9).tolist(), labels, strict=True)
            takes(daemon, [{"score": score, "label": names[label]} for score, label in rows], part)
        hold_memory("live")
        window = daemon.window("segment=&window=24h")
        assert (window["positives"], window["truncated"]) == (held, 1)
        assert daemon.reload({"defaults": config["defaults"] | {"drift": {"min_drop": 0.03}}}).status == 200
        hold_memory("after a recompute")
        print(f"peak memory {daemon.peak_megabytes():.0f} MB, capped at {cap}")
        daemon.kill()
        daemon.start()
        hold_memory("after a start")
        assert daemon.window("segment=&window=24h") == window


def history_bytes(bounds, limit=64 * MIB):
    """Pairs make room for themselves. Predictions that wait are never evicted, so more of them are refused."""
    part, sent, worst = min(50_000, limit // 1000), 0, 0.0
    pairs = table(b"id,score,label\n", b"PART-%030d,0.5,1\n", range(part))
    scores = table(b"id,score\n", b"PART-%030d,0.5\n", range(part))
    with limited("history_bytes", limit, windows=[1000], labels={"wait": "1h"}) as daemon:
        takes(daemon, [{"model": "quiet", "id": "q", "score": 0.5, "label": 1}], 1)
        while sent * 70 < 6 * limit:
            takes(daemon, pairs.replace(b"PART", b"%05d" % (sent // part)), part)
            sent, worst = sent + part, max(worst, daemon.disk_megabytes())
        bounds.hold("disk beyond the limit", worst - limit / MB, 150, "MB")
        evicted = daemon.figure('evicted_predictions_total{model="default"}')
        assert (evicted + daemon.figure("held_ids"), daemon.window()["positives"]) == (sent + 1, 1000)
        assert evicted > 0.8 * sent and daemon.figure('evicted_predictions_total{model="quiet"}') == 0

        bodies = (scores.replace(b"PART", b"w%04d" % number) for number in range(100))
        waiting = sum(takewhile(bool, (daemon.post(body).json["accepted"] for body in bodies)))
        print(f"{waiting:,} predictions wait in {limit / MB:.0f} MB")
        rejects(bounds, daemon, scores, part, "history_bytes", "too_many_ids")
        takes(daemon, [{"id": f"w0000-{0:030}", "label": 1}], 1)
        daemon.kill()
        daemon.start()
        assert (daemon.report()["pending_predictions"], daemon.report()["pending_labels"]) == (waiting, 0)
        daemon.advance(DAY)
        eventually(lambda: daemon.report()["pending_predictions"] == 0)
        takes(daemon, scores, part)


def cost_of_a_prediction(bounds, millions=4, part=100_000):
    """With a 36-character id and a label: what each adds from the first million on, as the manual states."""
    scores = table(b"id,score\n", b"PART-%031d,0.5\n", range(part))
    labels = table(b"id,label\n", b"PART-%031d,1\n", np.random.default_rng(0).permutation(part).tolist())
    sizes = []
    with strained({"defaults": {"windows": [1000]}}, CAP_MB) as daemon:
        for number in range(1, millions * 10**6 // part + 1):
            for body in scores, labels:
                takes(daemon, body.replace(b"PART", b"%04d" % number), part)
            if number * part in (10**6, millions * 10**6):
                daemon.stop()
                daemon.start()
                time.sleep(10)
                sizes.append((sum(map(getsize, daemon.folder.rglob("*.rows"))) / MB, daemon.megabytes()))
    disk, heap = np.subtract(*sizes[::-1]) / (millions - 1)
    bounds.hold("disk for each", disk, 100, "bytes")
    bounds.hold("heap for each", heap, 20, "bytes")


def ids(bounds, limit=2_000_000):
    """At the end, all the waits run out at once."""
    part, labels = limit // 10, {"wait": "1h"}
    with limited("ids", limit, windows=[limit], labels=labels) as daemon:
        for start in range(0, limit, part):
            takes(daemon, table(b"id,score\n", b"x%d,%d\n", ((n, n // 100) for n in range(start, start + part))), part)
        rejects(bounds, daemon, table(b"id,score\n", b"y%d,0.5\n", range(part)), part, "ids", "too_many_ids")
        takes(daemon, [{"id": "x1", "label": 1}], 1)
        daemon.advance(301)
        eventually(lambda: "labels.sample or labels.wait" in daemon.log)
        with watched(daemon, bounds):
            daemon.advance(DAY)
            bounds.hold("a sender's wait meanwhile", timed(takes, daemon, [{"id": "z", "score": 1}], 1)[1], 1, "s")
            eventually(lambda: daemon.report()["pending_predictions"] == 1)
        window = daemon.window()
        assert (window["positives"], window["negatives"]) == (1, limit - 1), window


def all_ids(bounds, limit=DEFAULT.ids):
    """The default limit itself, which takes minutes and some gigabytes of disk. No wait ends."""
    part = min(limit, 250_000)
    body = table(b"id,score,amount\n", b"PART-%d,0.5,1\n", range(part))
    with limited("ids", limit, cap_megabytes=2000) as daemon:
        for number in range(limit // part):
            takes(daemon, body.replace(b"PART", b"%d" % number), part)
        rejects(bounds, daemon, body, part, "ids", "too_many_ids")
        takes(daemon, [{"id": "0-1", "label": 1}], 1)
        print(f"{limit:,} ids: {daemon.megabytes():.0f} MB, and {daemon.disk_megabytes():.0f} MB of disk")
        bounds.hold("a scrape", timed(daemon.get, "/metrics")[1], SCRAPE_TIMEOUT, "s")


def spool_bytes(bounds, limit=SPOOL_BYTES):
    """The daemon refuses the forwarder's token until the spool is full."""
    body = json_lines([PAIR | {"note": "x" * 5000}] * min(1000, limit // 100_000))
    with strained({}, CAP_MB) as daemon:
        (daemon.folder / "token").write_text("unshared")
        assert daemon.reload({"auth": {"token_file": "token"}}).status == 200
        with daemon.forwarder({"forward": {"url": daemon.url, "spool_bytes": limit}}) as forwarder:
            replies = [forwarder.post(body) for _ in range(limit // len(body) + 2)]
            taken = sum(reply.status == 200 for reply in replies)
            assert limit - 2 * len(body) < taken * len(body) <= limit
            assert (replies[-1].status, "forward.spool_bytes" in replies[-1].json["error"]) == (503, True)
            assert forwarder.figure('refused_requests_total{reason="writes_refused"}') == len(replies) - taken
            bounds.hold("disk beyond the limit", forwarder.disk_megabytes() - limit / MB, 50, "MB")
            daemon.write_config({})
            assert daemon.request("POST", "/-/reload", headers={"Authorization": "Bearer unshared"}).status == 200
            eventually(lambda: forwarder.figure("forward_backlog_events") == 0, 600)
            assert daemon.report()["accepted"] == taken * body.count(b"\n")
            assert forwarder.post(body).status == 200
            bounds.hold("the forwarder's peak memory", forwarder.peak_megabytes(), 100, "MB")


def config_file(bounds):
    """Its size, and its values once aliases are written out."""

    def aliased(models):
        spellings = ",".join(f"s{n}" for n in range(1000))
        return f"models:\n m: &a {{ignored_label: [{spellings}]}}\n" + "".join(f" m{n}: *a\n" for n in range(models))

    nested = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    with strained({}, CAP_MB) as daemon:
        for name, text, refusal in (
            ("4 MiB", "models: {}\n".ljust(MAX_BYTES, "#"), None),
            ("a byte more", "models: {}\n".ljust(MAX_BYTES + 1, "#"), "4 MiB"),
            ("nearly 500,000 values", aliased(MAX_VALUES // 1000 - 5), None),
            ("more values", aliased(MAX_VALUES // 1000), "values"),
            ("4 MiB of values", f"gauges: [{'1,' * (MAX_BYTES // 2 - 10)}]", "values"),
            ("aliases of aliases", nested, "values"),
        ):
            daemon.config_file.write_text(text)
            reply, seconds = timed(daemon.request, "POST", "/-/reload")
            assert (reply.status != 200 and refusal in reply.text) if refusal else reply.status == 200, reply.text[:300]
            bounds.hold(f"{'refusing' if refusal else 'loading'} {name}", seconds, 20, "s")
            takes(daemon, [PAIR], 1)
        print(f"peak memory {daemon.peak_megabytes():.0f} MB, capped at {CAP_MB}")


def model_keys(bounds, events=50_000):
    """The most features, edges of bins and horizons, all in one model."""

    def config(features=64, edges=100, horizons=16):
        labels = LABELS | {"horizons": [f"{n + 1}h" for n in range(horizons)]}
        segments = [{"field": "f0", "bins": list(range(edges))}]
        return {"defaults": {"features": [f"f{n}" for n in range(features)], "segments": segments, "labels": labels}}

    header = b"id,score," + b",".join(b"f%d" % n for n in range(64)) + b"\n"
    rows = np.random.default_rng(0).integers(-1, 101, (events, 65)).tolist()
    body = header + b"".join(b"%d" % n + b",%d" * 65 % tuple(row) + b"\n" for n, row in enumerate(rows))
    with strained(config(), CAP_MB) as daemon:
        for key, most in ("features", 64), ("edges", 100), ("horizons", 16):
            reply = daemon.reload(config(**{key: most + 1}))
            assert reply.status != 200 and str(most) in reply.text, reply.text
        takes(daemon, body, events)
        takes(daemon, table(b"id,label\n", b"%d,1\n", range(0, events, 10)), events // 10)
        daemon.advance(8 * DAY)
        eventually(lambda: daemon.report("segment=")["pending_predictions"] == 0)
        report = daemon.report()
        assert (len(report["features"]), len({each["segment"] for each in report["windows"]})) == (64, 102)
        assert len(daemon.get("/v1/cohorts?segment=").json["cohorts"]) == 17
        bounds.hold("a scrape", timed(daemon.get, "/metrics")[1], SCRAPE_TIMEOUT, "s")
        print(f"peak memory {daemon.peak_megabytes():.0f} MB, capped at {CAP_MB}")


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
        *(body_bytes, line_bytes, text_bytes, future, versions, segments, free_disk_bytes, config_file, model_keys),
        *(ids, history_bytes, cost_of_a_prediction, window_pairs, classes, spool_bytes, all_ids),
    )
