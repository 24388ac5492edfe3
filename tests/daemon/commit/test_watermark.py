"""No wait ends while its label lies unread in a source."""

import time
from contextlib import closing
from threading import Event
from types import SimpleNamespace

import pytest

from aucwatch.commit.watermark import Progress
from aucwatch.config.model import FileSource
from aucwatch.sources.files import follower, reader
from tests.support.daemon import ClockedDaemon, json_lines
from tests.support.outside import eventually
from tests.support.rig import HOUR, Rig

LABELS = {"wait": "1h", "grace": "1s", "release": "on_maturity", "missing": "negative"}


def backlog(now, dated_now):
    """Old predictions, a long run of another model's pairs, and only then the labels."""
    then = now - 2 * HOUR
    fillers = [{"model": "x", "score": 1, "label": 0, "time": now if dated_now(n) else then + 1} for n in range(3000)]
    scores = [{"id": n, "score": 0.5, "time": then} for n in range(100)]
    return json_lines([*scores, *fillers, *({"id": n, "label": 1, "time": then + 60} for n in range(100))])


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(reader, "PIECE", 8192)


@pytest.mark.parametrize("dated_now", [lambda n: False, lambda n: n % 70 == 0, lambda n: True])
@pytest.mark.parametrize("was_caught_up", [False, True])
def test_the_times_in_a_backlog_end_no_wait(tmp_path, dated_now, was_caught_up):
    config = {"defaults": {"labels": LABELS}, "limits": {"line_bytes": 1000}}
    with closing(Rig(tmp_path, config, time.time())) as rig:
        writer = SimpleNamespace(
            settings=rig.config.settings,
            former_positions=lambda _: {},
            positions=rig.store.positions,
            submit=lambda submissions: SimpleNamespace(result=rig.recorder.record(submissions).copy),
            report_progress=rig.recorder.sources.__setitem__,
        )
        with closing(follower.Follower(FileSource(str(tmp_path / "log"), "log"), writer)) as source:
            if was_caught_up:
                source.step(rig.now)
                rig.advance(10)
            (tmp_path / "log").write_bytes(backlog(rig.now, dated_now))
            for _ in range(100):
                source.step(rig.now)
                rig.advance(2)
        assert rig.counts(model="default") == (100, 0)


def test_stopping_in_a_backlog_ends_no_wait(tmp_path, monkeypatch):
    config = {
        "defaults": {"labels": LABELS},
        "limits": {"line_bytes": 1000},
        "sources": [{"type": "file", "path": "log"}],
    }
    daemon, follow, read_one_piece = ClockedDaemon(tmp_path, config), follower.follow, Event()
    (tmp_path / "log").write_bytes(backlog(daemon.now, lambda n: False))

    def stalling(source, writer, stop):
        with closing(follower.Follower(source, writer)) as started:
            started.step(time.time())
        read_one_piece.set()
        stop.wait()

    monkeypatch.setattr(follower, "follow", stalling)
    with daemon:
        read_one_piece.wait(30)
        stop = daemon.daemon.writer.stop
        monkeypatch.setattr(daemon.daemon.writer, "stop", lambda: (daemon.advance(60), stop()))
    monkeypatch.setattr(follower, "follow", follow)
    with daemon:
        eventually(lambda: daemon.report()["accepted"] == 3200)
        daemon.advance(60)
        assert (daemon.window("model=default")["positives"], daemon.window("model=default")["negatives"]) == (100, 0)


def test_a_backlog_that_would_fill_the_join_is_trusted_for_its_times(rig_with, caplog):
    rig = rig_with({"defaults": {"labels": LABELS}, "limits": {"ids": 10}})
    then = rig.now - 5 * HOUR
    rig.recorder.sources["log"] = Progress(event_time=then + 2 * HOUR)
    rig.send(*({"id": n, "score": 0.5, "time": then} for n in range(5)))
    rig.advance(2)
    assert rig.counts() == (0, 0)
    rig.send({"id": "sixth", "score": 0.5, "time": then + 2 * HOUR})
    rig.advance(2)
    assert rig.counts() == (0, 5)
    assert "limits.ids" in caplog.text
