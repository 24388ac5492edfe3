"""A state that has lost commits, or cannot apply one, is refused; `repair` is the way back."""

import os
import shutil
from contextlib import closing

import pytest

from aucwatch.commit.folder import back_up
from aucwatch.commit.repair import repair
from aucwatch.commit.store import Store
from aucwatch.errors import Failure
from aucwatch.monitor import engine, monitor
from tests.support.daemon import aucwatch
from tests.support.rig import Rig, contents

PAIRS = [{"score": n / 100, "label": n % 2} for n in range(100)]


def accepted(path):
    with closing(Store.open(path)) as store:
        return store.engine.totals.accepted


@pytest.fixture
def killed(rig_with, tmp_path):
    """What `kill -9` leaves: 100 events in the database, and 300 more in its log."""
    rig = rig_with()
    rig.send(*PAIRS)
    rig.restart()
    for _ in range(3):
        rig.send(*PAIRS)
    return shutil.copytree(rig.state, tmp_path / "killed")


def test_a_whole_copy_opens_with_or_without_its_helper_files(killed, tmp_path):
    bare = shutil.copytree(killed, tmp_path / "bare", ignore=shutil.ignore_patterns("*-shm", "*-commits"))
    assert accepted(killed) == accepted(bare) == 400


@pytest.mark.parametrize("loss", ["removed", "cut short", "database alone"])
def test_a_lost_log_is_noticed(killed, loss):
    wal = killed / "state.db-wal"
    os.truncate(wal, wal.stat().st_size - 5000) if loss == "cut short" else wal.unlink()
    if loss == "database alone":
        (killed / "state.db-commits").unlink()
    before = contents(killed)
    with pytest.raises(Failure, match=r"state\.db-wal.*aucwatch repair"):
        Store.open(killed)
    assert contents(killed) == before
    left = 300 if loss == "cut short" else 100
    assert f"with {left} accepted events" in aucwatch("repair", "--state-dir", killed).stdout
    assert accepted(killed) == left


@pytest.mark.parametrize("database", [b"", b"SQLite format 3\0", bytes(4096)])
def test_the_log_beside_a_ruined_database_is_left_alone(killed, database):
    (killed / "state.db").write_bytes(database)
    before = contents(killed)
    for attempt in Store.open, lambda path: back_up(path, path.with_name("copy")):
        with pytest.raises(Failure, match="Nothing was changed"):
            attempt(killed)
    assert contents(killed) == before


def test_a_stopped_daemon_leaves_only_its_database_and_its_history(tmp_path):
    with closing(Rig(tmp_path)) as rig:
        rig.send(*PAIRS)
        rig.store.checkpoint()
        rig.send(*PAIRS)
    assert sorted(contents(rig.state)) == ["history/0000000001.rows", "state.db"]
    assert accepted(shutil.copytree(rig.state, tmp_path / "copy")) == 200


@pytest.mark.parametrize("stage", ["route", "Join"])
def test_a_command_that_cannot_be_applied_is_set_aside_and_the_rest_is_kept(tmp_path, monkeypatch, stage):
    with closing(Rig(tmp_path)) as rig:
        rig.send(*PAIRS)
        rig.send({"model": "bad", "id": "a", "score": 666})
        rig.send(*PAIRS)
    route, apply = monitor.route, engine.Join.apply
    if stage == "route":
        monkeypatch.setattr(monitor, "route", lambda rows, *more: 1 / 0 if 666 in rows.score else route(rows, *more))
    else:
        monkeypatch.setattr(engine.Join, "apply", lambda join: 1 / 0 if len(join._version) == 1 else apply(join))

    with pytest.raises(Failure, match=r"ZeroDivisionError.*aucwatch repair"):
        Store.open(rig.state)
    assert "with 1 events is set aside" in "".join(repair(rig.state, ()))
    with closing(Rig(tmp_path)) as rig:
        assert (rig.counts(), rig.report()["rejected_by_reason"]) == ((100, 100), {"set_aside": 1})
    assert len(list(rig.state.glob("command-*"))) == 1
    list(repair(rig.state, ["default"]))
    with closing(Rig(tmp_path)) as rig:
        assert rig.report()["windows"] == []
