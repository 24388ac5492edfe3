"""The SQL source's logic, on SQLite and under a clock of the test's own."""

import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from aucwatch.config.model import DAY, FieldMapping, Secret, SqlSource
from aucwatch.errors import Failure, WritesRefused
from aucwatch.sources.sql import database
from aucwatch.sources.sql.reader import SqlReader


class Table:
    def __init__(self, path, channel):
        self.database, self.channel, self.now = sqlite3.connect(path, isolation_level=None), channel, 1_772_000_000.0
        self.database.executescript("pragma synchronous = off; create table t (seq, score, label default 1)")
        self.source = SqlSource("t", Secret(f"sqlite:///{path}"), "select * from t", "seq")
        self.restart()

    def restart(self, **changes):
        self.source = replace(self.source, **changes)
        self.reader = SqlReader(self.source, self.channel, lambda: self.now)

    def add(self, *rows):
        self.database.executemany("insert into t (seq, score) values (?, ?)", rows)

    def poll(self, after=1):
        self.now += after
        self.reader.poll(self.now)
        return sorted(self.channel.scores)


@pytest.fixture
def table(tmp_path, channel, monkeypatch):
    monkeypatch.setattr(database, "PAGE_ROWS", 4)
    table = Table(tmp_path / "t.db", channel)
    with closing(table.database):
        yield table


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("spell", [int, lambda seq: f"{datetime.fromtimestamp(1.7e9 + seq, UTC):%Y-%m-%d %H:%M:%S}"])
def test_each_row_counts_once_through_ties_equal_rows_late_commits_and_kills(table, channel, seed, spell):
    chance, seq, pending, written = random.Random(seed), 0, [], []
    for _ in range(120):
        for _ in range(chance.choice([0, 0, 1, 3, 12])):
            seq += chance.random() < 0.3
            pending.append((table.now + chance.choice([0, 0, chance.uniform(0, DAY)]), spell(seq), chance.randrange(3)))
        table.now += chance.uniform(0, 0.4 * DAY)
        due, pending = [row for row in pending if row[0] <= table.now], [row for row in pending if row[0] > table.now]
        table.add(*(row[1:] for row in due))
        written += [row[2] for row in due]
        channel.commits_left = chance.choice([-1, -1, -1, 0, 1, 2])
        try:
            assert table.poll(0) == sorted(written)
        except WritesRefused:
            table.restart()
    assert len(written) > 200
    channel.commits_left = -1
    for _ in range(3):
        table.poll(DAY)
    assert sum(map(len, channel.stored.values())) < 20


def test_the_bound_is_a_day_but_the_highest_cursor_stays_open(table):
    table.add((5, 5))
    table.poll()
    table.poll(DAY - 1)
    table.add((4, 4))
    assert table.poll() == [4, 5]
    table.add((3, 3), (5, 6))
    assert table.poll(10_000) == [4, 5, 6]


def test_a_row_that_commits_13_minutes_late_is_read_without_reading_all_again(table, monkeypatch):
    table.restart(lookback=600)
    for minute in range(100):
        table.add(*[(minute, minute)] * (minute != 86))
        table.poll(60)
    starts, pages = [], database.Database.pages
    monkeypatch.setattr(
        database.Database, "pages", lambda self, low, both: starts.append(low) or pages(self, low, both)
    )
    table.add((86, 86))
    assert table.poll() == table.poll() == list(range(100))
    assert starts == [83, 99]


def test_a_leading_with_is_moved_out_for_a_database_that_allows_none_in_a_subquery(table, monkeypatch):
    monkeypatch.setattr(database, "_NO_NESTED_WITH", ["sqlite"])
    query = "-- (select\nWITH a (s) as (select ') select :x'), b as (select * from t) /* ) */ Select b.* from a, b"
    table.restart(query=query)
    assert "WITH" not in str(table.reader._database._rows)
    for seq in 1, 2:
        table.add((seq, seq))
        assert table.poll() == [1, 2][:seq]


def test_a_late_row_is_found_although_a_deletion_keeps_the_count(table):
    table.add((1, 1), (3, 3))
    table.poll()
    table.database.execute("delete from t where seq = 1")
    table.add((2, 2))
    table.poll()
    assert table.poll(DAY) == [1, 2, 3]


def test_a_row_dated_far_ahead_hides_no_later_one(table):
    table.add(("2099-01-01", 1))
    table.poll()
    table.poll(DAY)
    table.add((f"{datetime.fromtimestamp(table.now, UTC):%Y-%m-%d %H:%M}", 2))
    assert table.poll() == [1, 2]


def test_the_query_and_the_column_names_stay_text(table):
    table.add((1, 1), (2, 2))
    query = """select seq as "a"" :b; --", score as p from t where ':x 5% \\:y' like ':x%:y' -- note"""
    table.restart(query=query + "\n;", cursor='a" :b; --', mapping=FieldMapping({"score": "p"}, fill={"id": "i"}))
    assert table.poll() == [1, 2]
    table.add((3, 3))
    table.restart(query=query)
    assert table.poll() == table.poll() == [1, 2, 3]


def test_a_query_that_gains_a_field_repeats_no_row(table):
    table.add((1, 1))
    table.poll()
    table.restart(query="select *, 'm' as model from t")
    assert table.poll() == [1]


def test_a_bad_row_is_rejected_once_and_alone(table, channel):
    table.add((7, 1), (8, "high"), (None, 2))
    assert table.poll() == table.poll(200) == [1]
    assert channel.rejections == [("sql:t, from seq 7 on, new row", 2)]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"query": "select * from gone"}, "no such table"),
        ({"query": "select seq, score as p from t"}, "no score or label column"),
        ({"query": "select 'x' || seq as seq, score, label from t"}, "an integer or a time"),
        ({"query": "select '2026-01-01' as seq, score, label from t"}, "type has changed"),
        ({"query": "select seq, score, 'a' as id from t"}, "lost the column 'label'"),
        ({"cursor": "score"}, "a new name"),
    ],
)
def test_what_cannot_be_read_exactly_fails(table, changes, cause):
    table.add((1, 1))
    table.poll()
    with pytest.raises(Failure, match=cause):
        table.restart(**changes)
        table.poll()


def test_restarted_numbering_and_changing_rows_are_warned_of(table, caplog):
    table.add((9, 1))
    table.poll()
    table.database.execute("update t set score = 2")
    table.poll(DAY)
    assert "rows seem to change" in caplog.text
    table.database.execute("update t set seq = 1")
    table.poll()
    assert "numbering has started again" in caplog.text
