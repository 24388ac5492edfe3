"""The worst that one body within limits.body_bytes can do, each sent to a fresh daemon.

python -m tests.strain.bodies [CASE...]
"""

import gzip
from itertools import count

from aucwatch.config.model import Limits
from tests.strain.rig import run_cases, strained, timed

SIZE = Limits().body_bytes
CAP_MB, SIDECAR_MB = 1000, 512


def filled(header, lines, size=SIZE):
    """As many lines as fit."""
    body = bytearray(header)
    for line in lines:
        if len(body) + len(line) > size:
            break
        body += line
    return bytes(body)


def numbered(header, line):
    return filled(header, (line % n for n in count()))


def repeated(header, line):
    return header + line * ((SIZE - len(header)) // len(line))


def send(bounds, body, accepted, rejected=0, config=None):
    with strained(config, CAP_MB) as daemon:
        reply, seconds = timed(daemon.post, body)
        assert (reply.json["accepted"], reply.json["rejected"]) == (accepted, rejected), reply.text[:300]
        report = daemon.report("segment=")
        assert (report["accepted"], report["rejected"]) == (accepted, rejected)
        assert daemon.post(b"version,score,label\nv0,0.5,1\n").status == daemon.get("/metrics").status == 200
        print(f"{accepted:,} accepted and {rejected:,} rejected; afterwards {daemon.megabytes():.0f} MB")
        bounds.hold("answer", seconds, 60, "s")
        bounds.hold("peak memory", daemon.peak_megabytes(), SIDECAR_MB, "MB")


def rows(body):
    return body.count(b"\n") - 1


def usual_events(bounds):
    body = numbered(b"", b'{"model":"fraud","version":"7","id":"tx-%032d","score":0.93123456789,"country":"DE"}\n')
    send(bounds, body, rows(body) + 1)


def shortest_events(bounds):
    body = repeated(b"score,label\n", b"1,1\n2,0\n")
    send(bounds, body, rows(body))


def gzipped(bounds):
    body = repeated(b"", b'{"score":1,"label":1}\n')
    send(bounds, gzip.compress(body), rows(body) + 1)


def ids(bounds):
    body = numbered(b"id,score\n", b"x%x,1\n")
    send(bounds, body, rows(body))


def versions(bounds):
    body = numbered(b"version,score,label\n", b"v%x,1,1\n")
    send(bounds, body, Limits().versions, rows(body) - Limits().versions)


def segment_values(bounds):
    body = numbered(b"c,score,label\n", b"v%x,1,1\n")
    send(bounds, body, rows(body), config={"defaults": {"segments": ["c"]}})


def bad_labels(bounds):
    body = numbered(b"score,label\n", b"1,x%x\n")
    send(bounds, body, 0, rows(body))


def junk_lines(bounds):
    body = repeated(b'{"score":1,"label":1}\n', b"x\n")
    send(bounds, body, 1, rows(body))


def reference(bounds):
    body = repeated(b"score,label\n", b"0.7312345678901234,1\n0.2312345678901234,0\n")
    with strained(cap_megabytes=CAP_MB) as daemon:
        assert daemon.request("PUT", "/v1/reference?model=m", body).json["accepted"] == rows(body)
        bounds.hold("peak memory", daemon.peak_megabytes(), SIDECAR_MB, "MB")


if __name__ == "__main__":
    run_cases(usual_events, shortest_events, gzipped, ids, versions, segment_values, bad_labels, junk_lines, reference)
