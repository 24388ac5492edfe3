import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from aucwatch import codec
from aucwatch.commit.folder import FORMAT
from aucwatch.commit.store import Store
from aucwatch.errors import Failure, WritesRefused
from tests.support.daemon import ClockedDaemon
from tests.support.rig import DAY, HOUR, contents


def traffic(first, count):
    for n in range(first, first + count):
        yield {"id": f"id-{n}", "score": n * 7919 % 1009, "c": n % 3}
        if n % 4:
            yield {"id": f"id-{n}", "label": n % 3 == 0}


@pytest.fixture
def stopped(rig_with):
    """The database of a daemon that stopped with a checkpoint and some journal."""
    rig = rig_with()
    rig.send(*traffic(0, 3000))
    rig.store.checkpoint()
    rig.send(*traffic(3000, 10))
    rig.send(*traffic(3010, 10))
    rig.close()
    return rig.state / "state.db"


def run_sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(statement)

    return damage


def flip_a_score(path):
    data = bytearray(path.read_bytes())
    data[data.index(np.float64(7919 % 1009).tobytes() + np.float64(2 * 7919 % 1009).tobytes())] ^= 1
    path.write_bytes(data)


def in_history(number, change):
    """The first file has the predictions and the second their labels. A change to None removes one."""

    def damage(path):
        file = sorted(path.with_name("history").iterdir())[number]
        file.unlink() if (data := change(file.read_bytes())) is None else file.write_bytes(data)

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (run_sql(f"PRAGMA user_version = {FORMAT + 1}"), "newer aucwatch"),
        (run_sql("PRAGMA application_id = 1"), "not an aucwatch database"),
        (run_sql("DELETE FROM pairs"), "missing"),
        (run_sql("DELETE FROM parts WHERE number = 1"), "not listed"),
        *(
            (in_history(number, change), "history .* is damaged")
            for number in range(2)
            for change in (lambda _: None, lambda data: data[:-100], lambda data: data[:-1] + bytes([data[-1] ^ 1]))
        ),
        (run_sql("DELETE FROM journal WHERE number = (SELECT min(number) FROM journal)"), "missing"),
        (run_sql("DELETE FROM summary"), "missing"),
        (run_sql("DROP TABLE signals"), "damaged"),
        (flip_a_score, "checksum"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(b"not a database" * 100), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:100_000]), "damaged"),
    ],
)
def test_a_newer_or_damaged_store_is_refused_and_left_untouched(stopped, damage, message):
    damage(stopped)
    before = contents(stopped.parent)
    with pytest.raises(Failure, match=message):
        Store.open(stopped.parent)
    assert contents(stopped.parent) == before


def test_a_second_daemon_is_refused(rig_with):
    with pytest.raises(Failure, match="another aucwatch"):
        Store.open(rig_with().state)


def test_a_repeated_request_is_not_applied_again_for_a_day(rig_with):
    rig, pair = rig_with(), {"score": 0.5, "label": 1}
    first, twin = rig.recorder.record([rig.submission([pair], b"key"), rig.submission([pair], b"key")])
    assert (first.accepted, twin.accepted, twin.duplicates) == (1, 0, 1)
    rig.restart(after=HOUR)
    assert rig.send(pair, {"score": "bad"}, key=b"key").duplicates == 1
    assert (rig.counts(), rig.report()["rejected"]) == ((1, 0), 0)
    rig.advance(DAY + 1)
    rig.store.checkpoint()
    assert rig.send(pair, key=b"key").accepted == 1


def test_disk_use_follows_the_windows_and_the_retention_and_not_uptime(rig_with, monkeypatch):
    monkeypatch.setattr("aucwatch.monitor.cohorts.KEPT_PERIODS", 4)
    rig = rig_with(windows=[500, "4h"], segments=["c"], labels={"wait": "4h"}, retention="8h", drift={"enabled": False})
    pages, rows = [], []
    for turn in range(36):  # A cohort stays open for a day after its wait.
        rig.send(*traffic(turn * 1000, 1000))
        rig.advance(2 * HOUR)
        rig.store.checkpoint()
        pages.append(rig.store._database.execute("PRAGMA page_count").fetchone()[0])
        rows.append(sum(map(len, contents(rig.state / "history").values())))
    assert max(pages[20:]) <= 1.05 * max(pages[:20])
    assert max(rows[20:]) <= 1.05 * max(rows[:20]) < 10 * rows[0]


def test_the_history_is_bounded_from_the_first_event(tmp_path):
    with ClockedDaemon(tmp_path, {"limits": {"history_bytes": 100_000}}) as daemon:
        assert daemon.daemon.engine.history.manifest.room == 100_000


def test_low_disk_space_refuses_writes_and_holds_back_the_waits_whose_labels_it_refuses(rig_with, monkeypatch):
    rig = rig_with(labels={"wait": "1h"})
    rig.send({"id": "a", "score": 0.5})
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
        with pytest.raises(WritesRefused, match=r"limits\.free_disk_bytes"):
            rig.send({"score": 0.5, "label": 1})
        rig.advance(HOUR)
        assert (rig.counts(), rig.version()["unlabelled_predictions"]) == ((0, 0), 0)
        assert rig.recorder.refusal
    rig.advance(5)
    assert rig.recorder.refusal is None
    rig.advance(5)
    rig.send({"id": "a", "label": 1})
    assert rig.counts() == (1, 0)


def test_a_checkpoint_that_fails_is_written_later_with_all_that_happened_since(rig_with):
    rig = rig_with(labels={"wait": "1h", "release": "on_maturity", "missing": "negative"})
    rig.send(*traffic(0, 3000))
    rig.store._database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(WritesRefused, match="full"):
        rig.store.checkpoint()
    rig.advance(HOUR)
    with pytest.raises(WritesRefused):
        rig.send(*traffic(3000, 10))
    assert rig.counts() == (750, 2250)
    rig.store._database.execute("PRAGMA max_page_count = 1000000")
    rig.send(*traffic(3000, 10))
    before = rig.report()
    rig.restart()
    assert rig.report() == before


@pytest.mark.parametrize(
    "array",
    [
        np.empty(0),
        np.array([np.nan] * 3),
        np.array([0.0, -0.0]),
        np.ones((2, 3)),
        np.arange(999)[::2],
        np.arange(-1, 999),
    ],
)
def test_arrays_come_back_bit_for_bit(array):
    back = codec.load(codec.dump(array), np.ndarray)
    assert (back.tobytes(), back.shape, back.dtype) == (array.tobytes(), array.shape, array.dtype)


def test_a_request_that_found_no_room_may_be_sent_again_under_its_key(rig_with):
    rig = rig_with({"defaults": {"labels": {"wait": "1h"}}, "limits": {"ids": 1}})
    rig.send({"id": "a", "score": 0.5})
    assert rig.send({"id": "b", "score": 0.5}, key=b"key").rejected
    rig.advance(HOUR)
    assert rig.send({"id": "b", "score": 0.5}, key=b"key").accepted == 1


@pytest.mark.parametrize("limits", [{}, {"history_bytes": "1GiB"}])
def test_the_history_stops_short_of_the_reserve_and_is_not_evicted_for_another_program(rig_with, monkeypatch, limits):
    rig = rig_with({"limits": limits})
    rig.send(*({"score": n, "label": 1} for n in range(1000)))
    for free in 400 * 2**20, 0:
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: SimpleNamespace(free=free))
        rig.advance(60)
        assert 50 * 2**20 < rig.engine.history.manifest.room < (400 - 256) * 2**20
    assert rig.view().evicted == {"default": 0}
