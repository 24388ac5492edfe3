import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.config.model import FieldMapping, Secret, SqlSource
from aucwatch.sources.sql.reader import SqlReader
from tests.support.daemon import DaemonProcess
from tests.support.outside import eventually
from tests.support.servers import Postgres


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


def test_rows_without_ids_count_once_through_late_commits_and_kills(tmp_path, postgres):
    done = threading.Event()

    def write(seed):
        chance = random.Random(seed)
        with postgres.connect(autocommit=False) as connection:
            while not done.is_set():
                connection.execute(insert, [chance.randrange(1, 30)])
                done.wait(chance.choice([0.01, 0.05, 0.5]))
                connection.commit()

    insert = "insert into pairs (score, label) select round(random() * 5), random() < 0.4 from generate_series(1, %s)"
    source = {"type": "sql", "url": postgres.url(), "every": "0.1s", "lookback": "10s"}
    sources = [
        source | {"name": cursor, "cursor": cursor, "query": "select * from pairs", "set": {"model": cursor}}
        for cursor in ("seq", "at")
    ]
    daemon = DaemonProcess(tmp_path, {"defaults": {"windows": [10**6]}, "sources": sources})
    with postgres.connect() as connection:
        connection.execute("create table pairs (seq bigserial, at timestamptz default now(), score real, label bool)")
        connection.execute(insert, [12_000])
        with daemon, ThreadPoolExecutor() as pool:
            writers = [pool.submit(write, seed) for seed in range(3)]
            try:
                for least in 1, 0:
                    least = least or max(daemon.report()["accepted"], 24_000) + 3000
                    eventually(lambda least=least: daemon.report()["accepted"] >= least)
                    daemon.kill()
                    daemon.start()
            finally:
                done.set()
            assert not any(writer.result() for writer in writers)
            connection.execute(insert, [1])
            labels, scores = zip(*connection.execute("select label, score from pairs"), strict=True)
            eventually(lambda: daemon.report()["accepted"] >= 2 * len(labels))
            assert daemon.report()["accepted"] == 2 * len(labels)
            for model in "seq", "at":
                assert daemon.window(f"model={model}")["auc"] == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)


@pytest.mark.parametrize("cursor", ["big", "day", "naive", "time", "whole"])
def test_typed_values(postgres, channel, cursor):
    query = """select 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid as id, 0.70::numeric(3, 2) as score, true as label,
        '2026-03-02 10:00:00.25+05'::timestamptz as time, '2026-03-02 10:00'::timestamp as naive, 2^40 as "%s",
        '2026-03-02'::date as day, 9007199254740993 as big, 1e30::numeric as whole, '{"v": 2}'::jsonb as meta
        where '50%' like '5%'"""
    source = SqlSource(
        "t", Secret(postgres.url()), query, cursor, lookback=0, mapping=FieldMapping({"version": "meta.v"})
    )
    for _ in range(2):
        reader = SqlReader(source, channel, lambda: 1.8e9)
        for _ in range(3):
            reader.poll(1.8e9)
    (batch,) = channel.batches
    assert batch.score.tolist() == [0.7]
    assert batch.time.tolist() == [datetime(2026, 3, 2, 5, 0, 0, 250_000, UTC).timestamp()]
    assert (list(batch.version.values), list(batch.label.values)) == (["2"], ["true"])


def test_a_failing_database_holds_time_back_and_shows_no_password(tmp_path, postgres):
    def config(url):
        source = {"type": "sql", "url": url, "cursor": "n", "query": "select 'a' as id, 1 as label, 1 as n"}
        labels = {"wait": "0.2s", "grace": "0s", "release": "on_maturity", "missing": "negative"}
        return {"defaults": {"labels": labels}, "sources": [source | {"every": "0.1s"}]}

    with DaemonProcess(tmp_path, config(postgres.url("wrong-s3cret"))) as daemon:
        daemon.post([{"id": "a", "score": 0.9}, {"id": "b", "score": 0.1}])
        eventually(lambda: "password authentication failed" in daemon.log)
        postgres.stop()
        daemon.reload(config(postgres.url()))
        eventually(lambda: "Connection refused" in daemon.log)
        threading.Event().wait(1)
        assert daemon.metric("source_backlog", source="sql:query") == 1
        assert daemon.metric("source_up", source="sql:query") == 0
        postgres.start()
        eventually(lambda: daemon.report()["windows"] and daemon.window()["auc"] == 1)
        eventually(lambda: daemon.metric("source_up", source="sql:query"))
        assert daemon.log.count("is failing") == 2
        shown = daemon.log + daemon.get("/metrics").text + daemon.get("/v1/report").text
    assert "s3cret" not in shown
    assert b"s3cret" not in (tmp_path / "aucwatch-data/state.db").read_bytes()
