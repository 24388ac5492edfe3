import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from aucwatch.client import Client, _outbox
from tests.support.outside import eventually, free_port


def test_events_go_out_unasked_and_again_after_the_thread_has_retired(daemon, client, monkeypatch):
    monkeypatch.setattr(_outbox, "IDLE", 0.01)
    for sent in (1, 2):
        client.score(sent, 0.5)
        eventually(lambda sent=sent: client.stats().sent == sent)
        eventually(lambda: all(thread.name != "aucwatch-client" for thread in threading.enumerate()))
    assert daemon.ids() == [1, 2]


def test_many_threads_lose_nothing_and_share_batches(daemon, client):
    with ThreadPoolExecutor(4) as pool:
        pool.map(lambda start: [client.score(id, 0.5) for id in range(start, 20_000, 4)], range(4))
    assert client.flush()
    assert sorted(daemon.ids()) == list(range(20_000))
    assert len(daemon.requests) < 1_000


def test_retries_keep_their_key_and_count_once(daemon, client):
    daemon.script = [503, "lose the answer", "cut the answer", 429, 401, 500]
    client.score("a", 0.5)
    assert client.flush()
    client.score("b", 0.5)
    assert client.flush()
    keys = [headers["Idempotency-Key"] for _, headers in daemon.requests]
    assert keys == [keys[0]] * 7 + [keys[-1]]
    assert daemon.ids() == ["a", "b"]
    assert client.stats() == (2, 0, {})


def test_retry_after_sets_the_pause(daemon, client, monkeypatch):
    pauses = []
    monkeypatch.setattr(
        _outbox.Outbox, "_pause", lambda self, seconds: pauses.append(seconds) or self._hurry.wait(0.01)
    )
    daemon.script, daemon.retry_after = [503], "7"
    client.score("a", 0.5)
    assert client.flush()
    assert max(pauses) == 7


@pytest.mark.parametrize(
    ("script", "reason"),
    [([404], "refused"), ([307], "refused"), ([200], "refused"), ([500] * 5, "refused")],
)
def test_a_batch_that_cannot_succeed_is_dropped_and_the_next_goes_on(daemon, client, script, reason):
    daemon.script = list(script)
    for id in "ab":
        client.score(id, 0.5)
        assert client.flush()
    assert daemon.ids() == ["b"]
    assert [path for path, _ in daemon.requests] == ["/v1/events"] * (len(script) + 1)
    assert client.stats() == (1, 0, {reason: 1})


def test_events_that_were_never_let_in_are_counted_as_unauthorized(daemon, client):
    daemon.script = [401] * 1000
    client.score("a", 0.5)
    eventually(lambda: len(daemon.requests) > 2)
    assert client.stats() == (0, 1, {})
    client.close(0)
    assert client.stats() == (0, 0, {"unauthorized": 1})


def test_what_the_daemon_rejects_is_counted_and_logged(client, caplog):
    client.label("a", "stray")
    assert client.flush()
    client.label("b", "stray")
    client.label("c", 1)
    client.close()
    assert client.stats() == (1, 0, {"rejected": 2})
    assert "label is stray" in caplog.text


def test_a_batch_that_is_too_large_is_halved(daemon, client):
    daemon.body_bytes = 500
    for id in range(40):
        client.score(id, 0.5, note="x" * 500 * (id == 13))
    assert client.flush()
    assert daemon.ids() == [id for id in range(40) if id != 13]
    assert client.stats() == (39, 0, {"too_large": 1})


def test_calls_return_and_the_queue_is_bounded_while_the_daemon_hangs(daemon):
    daemon.open.clear()
    with Client(daemon.url, max_queued=10) as client:
        client.score(0, 0.5)
        eventually(lambda: daemon.requests)
        for id in range(1, 100):
            client.score(id, 0.5)
        assert not client.flush(0.01)
        assert client.stats() == (0, 11, {"queue_full": 89})
        daemon.open.set()
        assert client.flush(30)
    assert daemon.ids() == list(range(11))


def test_closing_counts_what_is_left_and_what_comes_later(caplog):
    client = Client(f"http://127.0.0.1:{free_port()}", token="s3cret")
    client.score("a", 0.5)
    eventually(lambda: "will retry" in caplog.text)
    client.close(0)
    client.score("b", 0.5)
    assert client.stats() == (0, 0, {"closed": 2})
    assert "still unsent" in caplog.text
    assert "s3cret" not in caplog.text


def test_the_token_goes_to_the_daemon_whatever_proxy_is_set(daemon, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with Client(f"{daemon.url}/behind/", token="s3cret\n") as client:
        client.score("a", 0.5)
    ((path, headers),) = daemon.requests
    assert (path, headers["Authorization"]) == ("/behind/v1/events", "Bearer s3cret")


@pytest.fixture
def spilling(monkeypatch):
    monkeypatch.setattr(_outbox, "SPILL_AT", 100)
    monkeypatch.setattr(_outbox, "IN_MEMORY", 200)
    monkeypatch.setattr(_outbox, "BATCH_EVENTS", 70)


def report(client, ids):
    """In bursts, after each of which the spill has done what it can."""
    for id in ids:
        client.score(id, 0.5)
        if id % 50 == 0:
            with client._outbox()._spilling:
                pass


@pytest.mark.parametrize("hangs", [True, False])
def test_events_that_pile_up_wait_in_a_private_file_and_keep_their_order(daemon, client, spilling, hangs):
    if hangs:
        daemon.open.clear()
    report(client, range(5000))
    if hangs:
        outbox = client._outbox()
        status = os.fstat(outbox._file._file.fileno())
        assert (status.st_nlink, status.st_mode & 0o077, client.stats()) == (0, 0, (0, 5000, {}))
        assert len(outbox._queue) < 200
    daemon.open.set()
    assert client.flush()
    assert (daemon.ids(), client.stats()) == (list(range(5000)), (5000, 0, {}))
    eventually(lambda: client._outbox()._file._file is None)


@pytest.mark.parametrize("problem", ["full", "no folder"])
def test_what_the_file_cannot_take_is_counted(daemon, client, spilling, monkeypatch, tmp_path, caplog, problem):
    monkeypatch.setattr(_outbox, "SPILL_BYTES", 3000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent" if problem == "no folder" else tmp_path))
    daemon.open.clear()
    report(client, range(5000))
    daemon.open.set()
    client.close()
    sent, _, dropped = client.stats()
    assert (len(daemon.ids()), dropped) == (sent, {"queue_full": 5000 - sent})
    assert daemon.ids()[:200] == list(range(200))
    assert "the temporary file cannot take them" in caplog.text


def test_close_goes_on_for_as_long_as_events_get_through(daemon, spilling, monkeypatch):
    clock, send = [0.0], _outbox.Outbox._send

    def slowly(outbox, batch):
        clock[0] += 2
        send(outbox, batch)

    monkeypatch.setattr(_outbox, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(_outbox.Outbox, "_send", slowly)
    daemon.open.clear()
    with Client(daemon.url) as client:
        report(client, range(2000))
        daemon.open.set()
    assert (client.stats(), clock[0] > 50) == ((2000, 0, {}), True)
