"""Sources that cannot run, and sources that fail while they do."""

import math
import sys
import threading
from types import SimpleNamespace

import pytest

from aucwatch.commit.watermark import Progress
from aucwatch.config.describe import describe
from aucwatch.config.load import load_config
from aucwatch.errors import ConfigError, Failure, WritesRefused
from aucwatch.service.sources import Sources
from aucwatch.sources import polling
from aucwatch.sources.check import check_sources
from tests.support.daemon import aucwatch

SQL = "{type: sql, query: select * from t, cursor: n, url: '%s'}"


@pytest.fixture
def writer():
    sources = {}
    return SimpleNamespace(recorder=SimpleNamespace(sources=sources), report_progress=sources.__setitem__)


@pytest.mark.parametrize(
    ("source", "missing", "cause"),
    [
        (SQL % "sqlite://", "sqlalchemy", r"aucwatch\[sql\]"),
        (SQL % "postgres://u:s3cret@127.0.0.1/d", "psycopg", "driver is not installed.*psycopg"),
        (SQL % "nosuch://u:s3cret@127.0.0.1/d", None, "no SQLAlchemy dialect for nosuch"),
        (SQL % "postgresql://u:a@s3cret@127.0.0.1/d", None, "as %40"),
        (SQL % "postgresql://u:s3cret/d", None, "write its url like"),
        (SQL % "host=127.0.0.1 password=s3cret", None, "write its url like"),
        ("{type: file, path: 's3://b/x'}", "obstore", r"aucwatch\[cloud\]"),
        ("{type: file, path: 's3://b/*.parquet'}", "pyarrow", r"aucwatch\[parquet\]"),
        ("{type: file, path: 'a/*.parquet'}", "pyarrow", r"aucwatch\[parquet\]"),
    ],
)
def test_a_source_that_could_not_run_is_refused(tmp_path, monkeypatch, source, missing, cause):
    (tmp_path / "config").write_text(f"sources: [{source}]")
    config = load_config(tmp_path / "config")
    if missing:
        check_sources(config.sources)
        monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ConfigError, match=cause) as caught:
        check_sources(config.sources)
    assert "s3cret" not in f"{caught.value} {config!r} {describe(config)}"


@pytest.mark.parametrize("command", [["check-config"], ["run", "--in-memory", "--listen=127.0.0.1:0", "-c"]])
def test_the_commands_refuse_it(tmp_path, command):
    (tmp_path / "config").write_text(f"sources: [{SQL % 'nosuch://'}]")
    done = aucwatch(*command, tmp_path / "config")
    assert (done.returncode, "no SQLAlchemy dialect" in done.stderr) == (2, True)


def test_retries_back_off_hold_time_and_log_once(writer, caplog):
    outcomes, seen = [30, *[Failure("down")] * 8, 30], []

    def poll(_):
        if isinstance(outcome := outcomes.pop(0), Failure):
            raise outcome
        return outcome

    def wait(seconds):
        (up,) = next(Sources(writer).metrics()).samples
        seen.append((seconds, up.value, writer.recorder.sources["s"].caught_up))

    stop = SimpleNamespace(is_set=lambda: len(seen) == 10, wait=wait)
    polling.poll("s", lambda _: SimpleNamespace(poll=poll, held_at=math.inf), writer, stop)
    pauses, up, caught_up = zip(*seen, strict=True)
    assert pauses == (30, 1, 2, 4, 8, 16, 32, 60, 60, 30)
    assert up == (1, *[0] * 8, 1)
    assert caught_up[0] == caught_up[8] < caught_up[9]
    assert caplog.text.count("is failing") == 1


def test_a_hung_call_is_abandoned_and_can_deliver_nothing_later(writer, monkeypatch):
    monkeypatch.setattr(polling, "SILENCE", 0)
    answer, stop, channels = threading.Event(), threading.Event(), []

    def start(channel):
        channels.append(channel)
        return SimpleNamespace(poll=lambda _: answer.wait(), cancel=answer.set)

    polling.poll("s", start, writer, SimpleNamespace(is_set=stop.is_set, wait=lambda _: stop.set()))
    assert answer.is_set()
    assert writer.recorder.sources["s"] == Progress(failing=True)
    with pytest.raises(WritesRefused):
        channels[0].deliver("", [], {("s", ""): b""})
