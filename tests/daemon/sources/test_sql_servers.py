import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score

from aucwatch.config.model import DAY, FieldMapping, Secret, SqlSource
from aucwatch.errors import Failure
from aucwatch.sources.sql import database
from aucwatch.sources.sql.reader import SqlReader
from tests.support.daemon import DaemonProcess
from tests.support.outside import eventually
from tests.support.servers import MySql, Postgres


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def mysql():
    with MySql() as server:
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


AUTUMN = datetime(2026, 10, 24, 23, tzinfo=UTC)
"""Two hours before the servers' clocks go back."""


class Minutes:
    """A table that gets a row each minute, stamped by the server in its own zone."""

    def __init__(self, server, kind, channel):
        self.connection, self.channel, self.now = server.connect(), channel, AUTUMN.timestamp()
        self.is_mysql, self.run = isinstance(server, MySql), self.connection.cursor().execute
        if self.is_mysql and kind == "timestamp":
            self.run("set time_zone = '+00:00'")  # Or now() itself passes through the hour that comes twice.
        self.run("drop table if exists minutes")
        self.run(f"create table minutes (time {kind}, score int, label int default 1)")
        local = FieldMapping(timezone="Europe/Helsinki")
        self.source = SqlSource("t", Secret(server.url()), "select * from minutes", "time", mapping=local)
        self.restart()

    def restart(self):
        self.reader = SqlReader(self.source, self.channel, lambda: self.now)

    def add(self, minutes):
        for minute in minutes:
            self.now = (AUTUMN + timedelta(minutes=minute)).timestamp()
            if self.is_mysql:
                self.run(f"set timestamp = {self.now}")
            time = "now()" if self.is_mysql else f"to_timestamp({self.now})"
            self.run(f"insert into minutes (time, score) values ({time}, {minute})")

    def poll(self, after=0):
        self.now += after
        self.reader.poll(self.now)


@pytest.mark.parametrize(
    ("server", "kind"),
    [("postgres", "timestamp"), ("postgres", "timestamptz"), ("mysql", "datetime"), ("mysql", "timestamp")],
)
def test_the_autumn_hour_loses_and_doubles_nothing(request, channel, server, kind):
    table = Minutes(request.getfixturevalue(server), kind, channel)
    with table.connection:
        for start in range(0, 240, 16):
            table.add(range(start, start + 16))
            table.poll()
        for _ in range(2):
            table.poll(DAY)
            table.restart()
    assert sorted(channel.scores) == list(range(240))
    if (server, kind) in [("postgres", "timestamptz"), ("mysql", "timestamp")]:
        times = [time for batch in channel.batches for time in batch.time.tolist()]
        assert times == [AUTUMN.timestamp() + 60 * minute for minute in range(240)]


@pytest.mark.parametrize("days", [0, 1])
def test_a_position_that_was_stored_in_the_zone_of_mysql_is_honoured(mysql, channel, monkeypatch, days):
    table = Minutes(mysql, "timestamp", channel)
    with table.connection:
        with monkeypatch.context() as patch:
            patch.setattr(database, "_use_utc", lambda _: None)
            table.add(range(5))
            table.poll()
            table.add(range(5, 10))
            table.poll(days * DAY)
            read = table.reader._read
            channel.deliver("", [], read.move(replace(read.position, utc=False)))
        for minute in 10, 11:
            table.add([minute])
            table.restart()
            table.poll()
    assert channel.scores == list(range(12))
    assert channel.batches[-1].time.tolist() == [AUTUMN.timestamp() + 660]


def test_the_types_of_mysql(mysql, channel):
    id = UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
    with mysql.connect() as connection, connection.cursor() as cursor:
        cursor.execute("create table typed (seq serial, id binary(16), score decimal(3, 2), label bit(1))")
        cursor.executemany("insert into typed (id, score, label) values (%s, 0.7, %s)", [(id.bytes, 1), (id.bytes, 0)])
    SqlReader(SqlSource("t", Secret(mysql.url()), 'select *, true as "replace" from typed', "seq"), channel).poll(0)
    (batch,) = channel.batches
    assert (batch.id.tolist(), batch.label.cells(), batch.replace.all()) == ([str(id).encode()] * 2, ["1", "0"], True)


def test_a_time_that_python_lacks_loses_its_own_row_at_most(postgres, channel):
    query = """select seq, seq as score, 1 as label, time::timestamptz, 'infinity'::timestamp as a, '24:00'::time as b,
        array['-infinity'::date] as c from (values (1, '2026-03-02'), (2, 'infinity')) as rows (seq, time)"""
    SqlReader(SqlSource("t", Secret(postgres.url()), query, "seq"), channel).poll(0)
    assert (channel.scores, len(channel.rejections)) == ([1], 1)


@pytest.mark.parametrize(
    ("server", "sleep", "running"),
    [
        ("postgres", "pg_sleep(600)::text", "select count(*) from pg_stat_activity where wait_event = 'PgSleep'"),
        ("mysql", "sleep(600)", "select count(*) from information_schema.processlist where state = 'User sleep'"),
    ],
)
def test_a_query_that_is_given_up_stops_on_the_server(request, channel, server, sleep, running):
    server = request.getfixturevalue(server)
    query = f"select 1 as seq, 1 as score, 1 as label, {sleep} as pause"
    reader = SqlReader(SqlSource("t", Secret(server.url()), query, "seq"), channel)
    with server.connect() as connection, connection.cursor() as cursor, ThreadPoolExecutor() as pool:

        def sleeping():
            cursor.execute(running)
            return cursor.fetchone()[0]

        polled = pool.submit(reader.poll, 0)
        eventually(sleeping)
        reader.cancel()
        assert isinstance(polled.exception(30), Failure | None)
        assert not sleeping()
