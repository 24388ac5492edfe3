"""What serving a sketch costs the daemon."""

import socket
import threading
import tracemalloc

import numpy as np
import pytest

from aucwatch.pool.sketch.decode import decode
from aucwatch.pool.sketch.offer import sketch_pieces
from aucwatch.web import answers

PAIRS = 100_000
WINDOWS = [PAIRS + extra for extra in range(12)]


@pytest.fixture
def large(replica):
    daemon = replica(windows=WINDOWS, drift={"enabled": False})
    rows = "".join(f"{score},{i % 2}\n" for i, score in enumerate(np.random.default_rng(0).random(PAIRS)))
    assert daemon.post(f"score,label\n{rows}".encode(), headers={"Content-Type": "text/csv"}).json["accepted"] == PAIRS
    assert daemon.window(f"window={PAIRS}")["positives"] == PAIRS // 2
    return daemon


def test_it_takes_the_filters_of_the_report(replica):
    events = [{"model": model, "score": 0.5, "label": 1, "country": "DE"} for model in "ab"]
    daemon = replica(events, windows=[10, "1h"], segments=["country"])
    for query in ("", "model=a", "segment=&window=1h", "version=none"):
        reported = [(w["model"], w["version"], w["segment"], w["window"]) for w in daemon.report(query)["windows"]]
        assert list(decode(daemon.get(f"/v1/sketch?{query}").body).windows) == reported
    for unknown in ("modle", "without_window"):
        refusal = daemon.get(f"/v1/sketch?{unknown}=a")
        assert refusal.status == 400
        assert refusal.json["error"].endswith("the filters are model, version, segment, window")


def test_one_window_is_copied_at_a_time_and_the_engine_is_free_between_pieces(large):
    engine = large.daemon.engine

    def read():
        with engine.caught_up():
            pass

    def traced():
        tracemalloc.start()
        try:
            size = 0
            for piece in sketch_pieces(large.daemon.view, "x", "1"):
                size += len(piece)
                other = threading.Thread(target=read, daemon=True)
                other.start()
                other.join(30)
                assert not other.is_alive()
            return tracemalloc.get_traced_memory()[1], size
        finally:
            tracemalloc.stop()

    # The peak also counts what the daemon's other threads happen to allocate meanwhile.
    peak, size = min(traced() for _ in range(3))
    assert size > 10 * PAIRS * len(WINDOWS)
    assert peak < size / 2


def test_clients_that_stop_reading_do_not_keep_others_out(large, monkeypatch, stack):
    monkeypatch.setattr(answers, "STALL_SECONDS", 0.5)
    for _ in range(2):
        idle = stack.enter_context(socket.create_connection(("127.0.0.1", int(large.url.rpartition(":")[2]))))
        idle.sendall(b"GET /v1/sketch HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert idle.recv(12) == b"HTTP/1.1 200"
    assert len(decode(large.get(f"/v1/sketch?window={PAIRS}").body).windows) == 1
