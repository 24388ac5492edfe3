"""Bodies that are recorded in parts, and answers that are sent in pieces."""

import gc
import json
import shutil
import socket
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event
from urllib.parse import urlsplit

import pytest

from aucwatch.commit import store
from aucwatch.errors import WritesRefused
from aucwatch.web import answers, bodies, receiving, writes
from tests.support.daemon import ClockedDaemon, json_lines
from tests.support.outside import eventually

EVENTS = [
    {
        "version": str(n % 500 // 200),
        "id": n % 550,
        "score": n % 550 * 7 % 31 + n // 800,
        "label": n % 2 if n % 4 else n % 3,
    }
    for n in range(1000)
]
CONFIG = {"defaults": {"windows": [300]}, "limits": {"versions": 2}}
BODIES = {
    "lines": json_lines(EVENTS),
    "array": json.dumps(EVENTS).encode(),
    "joined": json_lines(EVENTS).replace(b"\n", b""),
    "csv": "\r\n".join(",".join(map(str, row)) for row in [EVENTS[0], *map(dict.values, EVENTS)]).encode(),
}


@pytest.fixture
def in_parts(monkeypatch):
    monkeypatch.setattr(writes, "PART", 999)
    monkeypatch.setattr(writes, "LARGE_BODY", 4 * 999)
    monkeypatch.setattr(store, "_JOURNAL_WORK", 5000)


def outcome(folder, body, in_memory=False):
    with ClockedDaemon(folder, CONFIG, in_memory) as daemon:
        return [daemon.post(body, headers={"Idempotency-Key": "k"}).json for _ in range(2)], daemon.report()


@pytest.mark.parametrize("kind", BODIES)
def test_parts_give_what_the_whole_body_gives(tmp_path, request, kind):
    whole = outcome(tmp_path / "whole", BODIES[kind])
    assert all(whole[0][0][key] for key in ("accepted", "duplicates", "rejected", "errors"))
    request.getfixturevalue("in_parts")
    assert outcome(tmp_path / "parts", BODIES[kind], in_memory=kind == "csv") == whole


def test_a_body_that_fails_in_its_last_part_applies_nothing(tmp_path, in_parts, monkeypatch):
    def failing(*arguments, parse=writes.parse_parts):
        yield from parse(*arguments)
        raise MemoryError

    with ClockedDaemon(tmp_path, CONFIG) as daemon:
        assert "no event" in daemon.post(b"\n" * 9000).json["error"]
        monkeypatch.setattr(writes, "parse_parts", failing)
        assert daemon.post(BODIES["lines"], headers={"Idempotency-Key": "k"}).status == 400
        daemon.restart()
        assert daemon.post(EVENTS[:1], headers={"Idempotency-Key": "k"}).json["accepted"] == 1
        assert daemon.report()["accepted"] == 1


def test_neither_a_crash_nor_a_failed_checkpoint_between_parts_loses_any(tmp_path, in_parts, monkeypatch):
    checkpoint = store.Store.checkpoint

    def once_then_crash(self):
        if (tmp_path / "crashed").exists():
            raise WritesRefused("the disk is full")
        checkpoint(self)
        shutil.copytree(tmp_path / "first", tmp_path / "crashed")

    with ClockedDaemon(tmp_path / "first", CONFIG) as daemon:
        daemon.daemon.writer.call(lambda: None).result()
        monkeypatch.setattr(store.Store, "checkpoint", once_then_crash)
        accepted, report = daemon.post(BODIES["lines"]).json["accepted"], daemon.report()
        monkeypatch.undo()
    with ClockedDaemon(tmp_path / "crashed", CONFIG) as daemon:
        assert daemon.report() == report
        assert report["accepted"] == accepted > 0


def test_every_sender_gets_its_turn_when_bodies_are_past_the_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(bodies, "_BUDGET", 100_000)
    body = b"\n" * 1_000_000 + b'{"score":1,"label":1}\n'
    with ClockedDaemon(tmp_path) as daemon, ThreadPoolExecutor(12) as pool:
        assert [reply.json["accepted"] for reply in pool.map(daemon.post, [body] * 24)] == [1] * 24


def test_scrapes_that_queue_up_share_one_answer_made_after_they_came(tmp_path, monkeypatch):
    made, waiting, go, answer = [], [], Event(), answers.Shared.answer

    def metrics():
        made.append(b"%d" % len(made) * 1_000_000)
        go.wait(30)
        return made[-1:]

    monkeypatch.setattr(answers.Shared, "answer", lambda *arguments: waiting.append(1) or answer(*arguments))
    with ClockedDaemon(tmp_path) as daemon, ThreadPoolExecutor(6) as pool:
        daemon.daemon.metrics = metrics
        first = pool.submit(daemon.get, "/metrics")
        eventually(lambda: made)
        later = pool.map(daemon.get, ["/metrics"] * 5)
        eventually(lambda: len(waiting) == 6)
        go.set()
        assert [reply.body for reply in [first.result(), *later]] == [made[0]] + [made[1]] * 5


def test_a_client_that_stops_reading_is_hung_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr(answers, "STALL_SECONDS", 0.05)
    with ClockedDaemon(tmp_path) as daemon:
        daemon.daemon.metrics = lambda: [bytes(50_000_000)]
        with socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port), timeout=30) as client:
            client.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
            client.recv(1)
            Event().wait(0.5)
            with client.makefile("rb") as rest:
                assert len(rest.read()) < 50_000_000


def half_sent(daemon, declared, sent):
    client = socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port), timeout=30)
    client.sendall(
        b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % declared + b" " * sent
    )
    return client


def test_stalled_uploads_hold_up_no_other_and_all_time_out(tmp_path, monkeypatch):
    monkeypatch.setattr(bodies, "_BUDGET", 300_000)
    monkeypatch.setattr(receiving, "SILENCE_SECONDS", 2)
    with ClockedDaemon(tmp_path) as daemon, ExitStack() as sockets:
        stalled = [sockets.enter_context(half_sent(daemon, 200_000, 199_000)) for _ in range(40)]
        assert daemon.post(b"\n" * 700_000 + b'{"score":1,"label":1}\n').json["accepted"] == 1
        assert {client.recv(12) for client in stalled} == {b"HTTP/1.1 408"}


def test_uploads_that_break_off_leave_nothing_for_the_garbage_collector(tmp_path):
    with ClockedDaemon(tmp_path) as daemon:
        gc.disable()
        tracemalloc.start()
        try:
            for _ in range(10):
                half_sent(daemon, 6_000_000, 3_000_000).close()
            eventually(lambda: daemon.daemon.refused_requests["bad_request"] == 10)
            held, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
            gc.enable()
    assert held < 6_000_000


def test_a_reference_is_the_same_when_it_is_read_in_parts(tmp_path, request):
    def upload(folder):
        with ClockedDaemon(folder) as daemon:
            return daemon.request("PUT", "/v1/reference?model=a", BODIES["lines"]).json, daemon.report()["references"]

    whole = upload(tmp_path / "whole")
    assert whole[0]["rejected"] > 0
    request.getfixturevalue("in_parts")
    assert upload(tmp_path / "parts") == whole


def test_a_client_that_waits_to_be_asked_for_its_body_is_asked(tmp_path):
    body = b'{"score":1,"label":1}'
    head = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
    with (
        ClockedDaemon(tmp_path) as daemon,
        socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port), timeout=30) as client,
    ):
        client.sendall(head % len(body))
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        client.sendall(body)
        assert client.recv(12) == b"HTTP/1.1 200"
