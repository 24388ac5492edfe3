"""Bodies that are recorded in parts, and answers that are sent in pieces."""

import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from urllib.parse import urlsplit

import pytest

from aucwatch.errors import WritesRefused
from aucwatch.store import store
from aucwatch.web import answers, bodies, writes
from tests.support.daemon import ClockedDaemon, json_lines
from tests.support.outside import eventually

EVENTS = [
    {"version": str(n % 500 // 200), "id": n % 550, "score": n * 7 % 31, "label": n % 2 if n % 4 else n % 3}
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
    monkeypatch.setattr(writes, "_PART", 999)
    monkeypatch.setattr(store, "_JOURNAL_WORK", 5000)


def outcome(folder, body, in_memory=False):
    with ClockedDaemon(folder, CONFIG, in_memory) as daemon:
        return [daemon.post(body, headers={"Idempotency-Key": "k"}).json for _ in range(2)], daemon.report()


@pytest.mark.parametrize("kind", BODIES)
def test_parts_give_what_the_whole_body_gives(tmp_path, request, kind):
    whole = outcome(tmp_path / "whole", BODIES[kind])
    assert all(whole[0][0].values())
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
        return made[-1]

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
        daemon.daemon.metrics = lambda: bytes(50_000_000)
        with socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port), timeout=30) as client:
            client.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
            client.recv(1)
            Event().wait(0.5)
            with client.makefile("rb") as rest:
                assert len(rest.read()) < 50_000_000
