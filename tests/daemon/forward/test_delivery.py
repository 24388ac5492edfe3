"""A real spool and relay, against a daemon whose clock the test moves."""

import resource
import shutil
from contextlib import closing, contextmanager

import pytest

from aucwatch.client._credentials import Credentials
from aucwatch.client._post import Endpoint
from aucwatch.config.model import DAY, HOUR
from aucwatch.errors import Failure, WritesRefused
from aucwatch.forward.relay import Relay
from aucwatch.forward.spool import SCRUB_SECONDS, Arrival, Spool
from aucwatch.web.envelope import PATH, Envelope, head_of
from tests.support.daemon import ClockedDaemon, json_lines

PAIR = {"score": 0.9, "label": 1}
LABELS = {"wait": "10m", "grace": "0s", "missing": "negative", "release": "on_maturity"}


@pytest.fixture
def daemon(tmp_path):
    config = {"defaults": {"labels": LABELS, "windows": [100, "1h"]}, "limits": {"body_bytes": 10_000}}
    with ClockedDaemon(tmp_path, config) as daemon:
        yield daemon


def spool_of(daemon, name="spool"):
    return Spool(daemon.folder / name, 2**24, lambda: daemon.now)


def put(spool, *events, key=None):
    body = json_lines(events)
    return spool.append([Arrival(b"{}", key, [body], len(body), len(events))])[0]


def report(daemon, spool):
    """One batch, whose answer never reaches the spool."""
    batch, caught_up = spool.next_batch(2**20)
    head = head_of(Envelope(spool.run, "pod", spool.earlier_runs, caught_up, batch))
    return daemon.post(head + b"".join(spool.bodies(batch, 100)), PATH).json


def drain(daemon, spool):
    with closing(spool):
        relay = Relay(spool, Endpoint(daemon.url, Credentials(), 60, {}, PATH), "pod")
        assert relay.drain(60)
        return +relay.events


def released(daemon):
    return [(window["positives"], window["negatives"]) for window in daemon.report("window=100")["windows"]]


def test_a_batch_whose_answer_was_lost_counts_once_after_any_outage(daemon):
    with closing(spool_of(daemon)) as spool:
        put(spool, PAIR, PAIR)
        assert report(daemon, spool)["accepted"] == 2
        put(spool, PAIR)
    daemon.restart(after=400 * DAY)
    daemon.restart()
    assert drain(daemon, spool_of(daemon)) == {"duplicate": 2, "accepted": 1}
    assert daemon.report()["accepted"] == 3


def test_a_copied_or_lost_spool_doubles_nothing_and_loses_nothing_new(daemon):
    with closing(spool_of(daemon)) as spool:
        put(spool, PAIR)
    shutil.copytree(daemon.folder / "spool", daemon.folder / "copy")
    for name in ("spool", "copy", "new"):
        put(spool := spool_of(daemon, name), PAIR)
        drain(daemon, spool)
    assert daemon.report()["accepted"] == 4


def test_an_event_without_a_time_keeps_that_of_its_arrival(daemon):
    put(spool := spool_of(daemon), PAIR)
    daemon.advance(2 * HOUR)
    put(spool, PAIR)
    drain(daemon, spool)
    assert (daemon.window("window=100")["positives"], daemon.window("window=1h")["positives"]) == (2, 1)


def test_a_backlog_holds_waits_across_a_reload_and_restarts_of_both_sides(daemon):
    daemon.post([{"id": "a", "score": 0.9}, {"id": "b", "score": 0.1}])
    with closing(spool_of(daemon)) as spool:
        report(daemon, spool)
        daemon.advance(60)
        put(spool, {"id": "a", "label": 1})
    for disturb in (daemon.daemon.reload, daemon.restart):
        disturb()
        daemon.advance(1200)
        assert daemon.metric("pending_predictions") == 2
    assert daemon.metric("source_backlog", source="forwarders") == 1
    drain(daemon, spool_of(daemon))
    daemon.advance(1)
    assert released(daemon) == [(1, 1)]
    daemon.restart()
    assert daemon.metric("source_backlog", source="forwarders") is None


def test_an_idle_forwarder_lets_time_pass_and_a_vanished_one_holds_it_for_an_hour(daemon, caplog):
    with closing(spool_of(daemon)) as spool:
        daemon.post([{"id": "a", "score": 0.9}])
        daemon.advance(1)
        report(daemon, spool)
        daemon.advance(700)
        report(daemon, spool)
        daemon.post([{"id": "b", "score": 0.9}])
    for seconds, negatives in ((HOUR - 1, 1), (1, 2)):
        daemon.advance(seconds)
        daemon.daemon.watch_forwarders()
        daemon.advance(1e-3)
        assert released(daemon) == [(0, negatives)]
    assert "'pod' is silent" in caplog.text and "no longer holds" in caplog.text


def test_a_label_that_a_full_spool_turned_away_has_time_to_come_again(daemon):
    daemon.post([{"id": "a", "score": 0.9}])
    spool, label = Spool(daemon.folder / "spool", 200, lambda: daemon.now), {"id": "a", "label": 1, "time": daemon.now}
    report(daemon, spool)
    put(spool, {"id": "b", "label": 0})
    for _ in range(140):
        assert "full" in str(put(spool, label))
        daemon.advance(5)
    report(daemon, spool)
    spool.remove(spool.next_batch(200)[0])
    daemon.advance(1)
    assert put(spool, label) is True
    drain(daemon, spool)
    daemon.advance(1)
    assert released(daemon) == [(1, 0)]


def test_what_the_daemon_cannot_use_is_counted_and_holds_up_nothing(daemon, caplog):
    spool = spool_of(daemon)
    put(spool, {"score": "x", "label": 1}, key=b"mended later")
    put(spool, *[PAIR] * 500)
    put(spool, *[PAIR] * 100_000)
    put(spool, PAIR, key=b"good")
    assert drain(daemon, spool) == {"rejected": 100_501, "accepted": 1}
    assert "the daemon has rejected" in caplog.text and "dropped a request of 100000 events" in caplog.text
    with closing(spool_of(daemon)) as spool:
        assert [put(spool, PAIR, key=key) for key in (b"mended later", b"good")] == [True, False]


@contextmanager
def no_room():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_spool_that_cannot_be_written_opens_gives_all_that_it_holds_and_then_works_again(tmp_path):
    with closing(Spool(tmp_path, 2**24)) as spool:
        for count in 1, 2, 3:
            put(spool, *[PAIR] * count, key=b"%d" % count)
    with no_room():
        spool, given = Spool(tmp_path, 2**24), []
        while spool.backlog.events:
            given += (batch := spool.next_batch(1)[0])
            assert b"".join(spool.bodies(batch, 100)) == json_lines([PAIR] * len(given))
            spool.remove(batch, [1])
            spool.forget_earlier_runs()
            spool.tidy()
        assert len(given) == 3
        with pytest.raises(WritesRefused):
            put(spool, PAIR, key=b"1")
        with pytest.raises(WritesRefused):
            spool.next_batch(1)
    with closing(spool):
        assert (spool.next_batch(1)[0], spool.refusal, put(spool, PAIR)) == ([], None, True)
    with closing(Spool(tmp_path, 2**24)) as later:
        assert (later.backlog.events, later.earlier_runs) == (1, [spool.run])


def test_two_forwarders_cannot_share_a_spool(daemon):
    with closing(spool_of(daemon)), pytest.raises(Failure, match="another aucwatch"):
        spool_of(daemon)


@pytest.mark.parametrize("body", [b"", b"\0\0\0\2{}", json_lines([PAIR])])
def test_what_is_no_batch_is_refused(daemon, body):
    assert "not a forwarder's batch" in daemon.post(body, PATH).json["error"]


def test_a_delivered_request_is_erased_while_the_forwarder_runs(daemon):
    def held():
        return any(b"ann@example.org" in file.read_bytes() for file in (daemon.folder / "spool").iterdir())

    spool = spool_of(daemon)
    spool.tidy()
    put(spool, {"id": "ann@example.org", "score": 0.5})
    spool.remove(spool.next_batch(1)[0])
    assert held()
    daemon.advance(SCRUB_SECONDS)
    spool.tidy()
    assert not held()
