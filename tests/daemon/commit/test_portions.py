"""A checkpoint is written in portions between commits. The oracle is a daemon that never makes one."""

import random
import sqlite3
from contextlib import closing
from itertools import pairwise

import pytest

from aucwatch.commit import checkpoint, store
from tests.support.daemon import START
from tests.support.rig import Rig, contents

CONFIG = {
    "defaults": {"windows": [150], "segments": ["c"], "labels": {"wait": "50s", "grace": "0s"}},
    "limits": {"free_disk_bytes": 0},
}


@pytest.fixture(autouse=True)
def tiny(monkeypatch):
    monkeypatch.setattr(checkpoint, "PORTION_BYTES", 8000)
    monkeypatch.setattr(store, "PORTION_BYTES", 8000)


def traffic(rng, turn):
    events = [{"id": f"{turn}-{n}", "score": rng.random(), "c": n % 2, "version": str(turn // 25)} for n in range(30)]
    for _ in range(30):
        name = f"{turn - rng.randrange(5)}-{rng.randrange(30)}"
        events.append({"id": name, "label": rng.randrange(2), "replace": rng.random() < 0.2})
    return events


def outcome(rig):
    return rig.report() | {"warnings": "are not stored", "cohort_rows": rig.cohorts()}


def rows(rig, query):
    with closing(sqlite3.connect(rig.state / "state.db")) as database:
        return database.execute(query).fetchall()


@pytest.mark.parametrize("seed", range(2))
def test_a_crash_between_any_two_portions_changes_nothing_and_leaves_no_rows_behind(tmp_path, seed):
    rng, finished, cut_short = random.Random(seed), 0, 0
    for name in "calm", "crashing":
        (tmp_path / name).mkdir()
    with closing(Rig(tmp_path / "calm", CONFIG)) as calm, closing(Rig(tmp_path / "crashing", CONFIG)) as rig:
        for turn in range(60):
            if not rig.store.checkpointing:
                rig.store.begin_checkpoint()
            events = traffic(rng, turn)
            assert rig.send(*events) == calm.send(*events)
            for each in rig, calm:
                each.advance(10)
            rig.engine.catch_up()
            for _ in range(rng.randrange(9)):
                rig.store.continue_checkpoint()
            finished += not rig.store.checkpointing
            if rng.random() < 0.25:
                cut_short += rig.store.checkpointing
                rig.restart()
                rig.recorder.started = START  # A restart is meant to prolong waits.
                assert outcome(rig) == outcome(calm)
        for each in rig, calm:
            each.restart(checkpoint=True)
        assert outcome(rig) == outcome(calm)
        for query in "SELECT name FROM signals ORDER BY name", "SELECT number FROM parts":
            assert rows(rig, query) == rows(calm, query)
        assert contents(rig.state / "history") == contents(calm.state / "history")
    assert min(finished, cut_short) > 3


def test_a_checkpoint_that_is_overtaken_is_not_finished_at_once_and_the_journal_stays_short(rig_with, monkeypatch):
    rig, rng, put = rig_with(CONFIG | {"defaults": {"windows": [100_000], "segments": ["c"]}}), random.Random(0), []
    rig.send(*({"score": rng.random(), "label": n % 2, "c": n % 99} for n in range(20_000)))
    rig.store.begin_checkpoint()
    monkeypatch.setattr(store, "_JOURNAL_WORK", 3000)  # About ten small commits.
    for _ in range(100):
        rig.send({"score": rng.random(), "label": 1})
        rig.engine.catch_up()
        rig.store._syncing.submit(bool).result()
        rig.recorder.do_chores()
        put.append(rows(rig, "SELECT count(*) FROM pairs")[0][0])
    assert put[-1] >= 100
    assert max(after - before for before, after in pairwise(put)) < 40
    assert rows(rig, "SELECT count(*) FROM journal")[0][0] < 70
