"""The timeline and the examples of rejections, across restarts."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.codec import seal
from tests.support.daemon import ClockedDaemon, DaemonProcess
from tests.support.drifting import simulate
from tests.support.outside import eventually

CONFIG = {"defaults": {"windows": [300]}}


def post(daemon, auc, **fields):
    """Returns the AUC of what it sent."""
    pairs = simulate(np.random.default_rng(1), 300, auc, prevalence=0.3)
    daemon.post(
        {"score": s, "label": y} | fields for s, y in zip(pairs.score.tolist(), pairs.label.tolist(), strict=True)
    )
    return round(roc_auc_score(pairs.label, pairs.score), 4)


def past(daemon, query="version="):
    return [row["auc"] for row in daemon.get(f"/v1/history?{query}").json["history"]]


def examples(daemon):
    return daemon.get("/-/page/overview").json["rejections"]


def database(folder):
    return closing(sqlite3.connect(folder / "aucwatch-data/state.db"))


def test_a_dip_and_the_rejections_survive_a_kill(tmp_path):
    def stored():
        with database(tmp_path) as state:
            return state.execute("SELECT 1 FROM positions WHERE name = CAST('rejections' AS BLOB)").fetchall()

    with DaemonProcess(tmp_path, CONFIG) as daemon:
        sent = []
        for auc in 0.9, 0.6, 0.85:
            sent.append(post(daemon, auc))
            past(daemon)
        daemon.post([{"score": "high", "label": 1}])
        before = examples(daemon)
        eventually(stored)
        daemon.kill()
        daemon.start()
        assert list(dict.fromkeys(past(daemon)[0])) == sent
        assert examples(daemon) == before != []


@pytest.mark.parametrize("damage", [b"", b"not the checksum", seal(b"half a point")])
def test_a_damaged_timeline_starts_afresh_and_loses_nothing_else(tmp_path, damage, caplog):
    with ClockedDaemon(tmp_path, CONFIG) as daemon:
        hurt, spared = (post(daemon, 0.9, model=name) for name in ("hurt", "spared"))
        past(daemon)
        hurt, last = (post(daemon, 0.7, model=name) for name in ("hurt", "spared"))
        daemon.post([{"score": "high", "label": 1}])
        daemon.stop()
        with database(tmp_path) as state, state:
            state.execute("UPDATE positions SET position = ? WHERE NOT instr(name, CAST('spared' AS BLOB))", (damage,))
        daemon.start()
        assert [list(dict.fromkeys(row)) for row in past(daemon)] == [[hurt], [spared, last]]
        assert examples(daemon) == []
        daemon.restart()
        past(daemon)
    assert caplog.text.count("are damaged") == 1


def test_the_route_takes_the_filters_of_the_report_and_a_deleted_model_leaves_nothing(tmp_path):
    with ClockedDaemon(tmp_path, CONFIG) as daemon:
        first, _ = post(daemon, 0.9, version="a"), post(daemon, 0.7, version="b")
        (row,) = daemon.get("/v1/history?version=a").json["history"]
        assert (row["time"], row["pairs"], row["auc"]) == (["2026-02-25T06:13:20Z"], [300], [first])
        assert row["auc_lower"][0] < first < row["auc_upper"][0]
        assert [row["version"] for row in daemon.get("/v1/history").json["history"]] == ["a", "b", "*"]
        assert past(daemon, "version=*")[0][-1] == round(daemon.report()["models"][0]["auc"], 4)
        assert (past(daemon, "window=5"), daemon.get("/v1/history?modle=a").status) == ([], 400)
        daemon.restart()
        daemon.request("DELETE", "/v1/streams?model=default")
    with database(tmp_path) as state:
        assert state.execute("SELECT name FROM positions").fetchall() == [(b"path",)]  # The config's.


def test_a_flood_of_one_reason_hides_no_other(tmp_path):
    with ClockedDaemon(tmp_path, in_memory=True) as daemon:
        daemon.post([{"score": "high", "label": 1}] * 30 + [{"score": 0.5, "label": "maybe"}] * 500)
        for _ in range(30):
            daemon.post([{"score": 0.5, "label": "maybe"}])
        reasons = [found["reason"] for found in examples(daemon)]
        assert reasons == ["bad_label", "bad_score"]


@pytest.mark.parametrize("alike", [["high"] * 6, [f"high {number}" for number in range(6)]])
@pytest.mark.parametrize("step", [1, -1])
def test_six_rejections_alike_hide_no_other_message_of_their_reason(tmp_path, alike, step):
    events = [{"score": score, "label": 1} for score in [*alike, [0.1, 0.9]]][::step]
    with ClockedDaemon(tmp_path, in_memory=True) as daemon:
        daemon.post(events)
        messages = [found["message"] for found in examples(daemon)]
    assert len(set(messages)) == len(messages) <= 6
    assert any("'high" in message for message in messages) and any("a list" in message for message in messages)


def test_quoted_input_goes_in_the_commit_that_deletes_its_model(tmp_path):
    def stored():
        with database(tmp_path) as state:
            return [row for (row,) in state.execute("SELECT position FROM positions") if b"ann@example.org" in row]

    with ClockedDaemon(tmp_path) as daemon:
        daemon.post([{"model": "fraud", "score": score, "label": 1} for score in (0.5, "ann@example.org")])
        daemon.restart()
        assert stored() and examples(daemon)
        daemon.request("DELETE", "/v1/streams?model=fraud")
        assert stored() == examples(daemon) == []
        assert "ann@example.org" not in daemon.get("/v1/report.html").text
        daemon.restart()
        assert stored() == examples(daemon) == []


@pytest.mark.parametrize("query", ["model=fraud", "model=fraud&version=1"])
def test_a_deleted_timeline_is_nowhere_in_the_folder(tmp_path, query):
    with ClockedDaemon(tmp_path, {"defaults": {"windows": [300], "segments": ["shop"]}}) as daemon:
        post(daemon, 0.9, model="fraud", version="1", shop="SECRET")
        kept = post(daemon, 0.8, model="other")
        daemon.restart()
        assert daemon.request("DELETE", f"/v1/streams?{query}").status == 200
        files = filter(Path.is_file, (tmp_path / "aucwatch-data").rglob("*"))
        assert [file.name for file in files if b"SECRET" in file.read_bytes()] == []
        assert past(daemon, "model=other&version=")[0][0] == kept
