"""Finding replicas, and what becomes of those that give no sketch."""

import asyncio
import logging
import socket
from base64 import b64decode

import pytest

from aucwatch.errors import ConfigError
from aucwatch.pool import fetch
from aucwatch.pool.sketch.format import MAGIC, WORD
from aucwatch.pool.targets import parse_targets, resolve
from aucwatch.web.replies import Refusal
from tests.daemon.pool.sketches import SOUND

EVENTS = [{"score": 0.9, "label": 1}, {"score": 0.2, "label": 0}]


def names(**addresses):
    async def resolver(host):
        if host not in addresses:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return addresses[host]

    return resolver


def port_of(server):
    return int(server.url.rpartition(":")[2])


def states(report):
    return [replica.state for replica in report["pool"]["replicas"]]


def test_the_rest_are_served_and_marked_while_one_is_away(replica, pool_of, caplog):
    one, two = replica(EVENTS), replica(EVENTS)
    pool = pool_of(one, two)
    assert pool.look()["windows"][0]["positives"] == 2
    assert "partial=" not in pool.metrics()

    two.daemon.ready = False
    for _ in range(2):
        report = pool.look()
    two.daemon.ready = True
    assert states(report) == ["up", "not_ready"]
    assert (report["windows"][0]["positives"], report["windows"][0]["partial"]) == (1, True)
    lines = pool.metrics().splitlines()
    assert f'aucwatch_pool_replica_up{{replica="{two.url}",target="{two.url}"}} 0.0' in lines
    assert {"aucwatch_pool_complete 0.0", "aucwatch_pool_replicas_expected 2.0"} <= set(lines)
    assert all('partial="true"' in line for line in lines if "window=" in line)
    assert caplog.text.count(f"{two.url} is missing") == 1

    assert pool.look()["pool"]["complete"]


def test_with_every_replica_down_there_are_no_figures(pool_of, closed_port):
    report = pool_of(f"gone:{closed_port()}", f"here:{closed_port()}", resolver=names(here=["127.0.0.1"])).look()
    assert (states(report), report["windows"], report["pool"]["complete"]) == (["unresolved", "unreachable"], [], False)
    assert report["pool"]["replicas"][1].detail == "Connection refused"


def test_one_daemon_counts_once(replica, pool_of):
    daemon = replica(EVENTS)
    urls = daemon.url, f"{daemon.url}/v1/sketch", f"alias:{port_of(daemon)}"
    resolver = names(**{"127.0.0.1": ["127.0.0.1"], "alias": ["127.0.0.1", "127.0.0.1"]})
    report = pool_of(*urls, resolver=resolver).look()
    assert (states(report), report["windows"][0]["positives"], report["accepted"]) == (["up", "duplicate"], 1, 2)
    assert report["pool"]["complete"]
    assert not pool_of(*urls, resolver=resolver, expect=2).look()["pool"]["complete"]


def test_the_other_address_family_is_not_a_missing_replica(replica, pool_of, closed_port):
    port = port_of(replica(EVENTS))
    try:
        closed_port("::1", port)
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    report = pool_of(f"both:{port}", resolver=names(both=["::1", "127.0.0.1"])).look()
    assert (states(report), report["pool"]["complete"]) == (["up", "unused"], True)

    closed_port("127.0.0.2", port)
    report = pool_of(f"both:{port}", resolver=names(both=["::1", "127.0.0.1", "127.0.0.2"])).look()
    assert (states(report), report["pool"]["replicas_expected"]) == (["up", "unreachable", "unused"], 2)


def test_the_system_resolver_gives_addresses():
    assert "127.0.0.1" in asyncio.run(resolve("localhost"))


@pytest.mark.parametrize(
    ("answer", "detail"),
    [
        ((b"<html>",), "not a sketch"),
        ((b"", 404), "status 404"),
        ((b"", 302, [("Location", "/elsewhere")]), "status 302"),
        ((SOUND[0][:-20],), "cut short"),
        ((SOUND[0], 200, [("Content-Length", "9999")]), "broke off"),
        ((MAGIC + WORD.pack(2) + b"more to come",), "upgrade the pool"),
        ((MAGIC + bytes(5000),), "larger than"),
    ],
)
def test_a_bad_answer_costs_only_its_replica(stand_in, pool_of, monkeypatch, answer, detail):
    monkeypatch.setattr(fetch, "MOST_SKETCH_BYTES", 4000)
    report = pool_of(stand_in(SOUND[0]), stand_in(*answer)).look()
    assert states(report) == ["up", "bad_answer"]
    assert detail in report["pool"]["replicas"][1].detail
    assert (report["windows"][0]["positives"], report["windows"][0]["partial"]) == (5, True)


def test_a_replica_that_hangs_is_given_up(pool_of):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        (found,) = pool_of(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.2).look()["pool"]["replicas"]
    assert (found.state, found.detail) == ("unreachable", "no full answer within 0.2 s")


def test_old_figures_are_not_served(stand_in, pool_of):
    clock = [1000.0]
    pool = pool_of(stand_in(SOUND[0]), now=lambda: clock[0])
    with pytest.raises(Refusal, match="first fetch"):
        pool.current()
    pool.look()
    clock[0] += 2 * (pool.interval + pool.timeout)
    assert pool.current().time == 1000
    clock[0] += 1
    with pytest.raises(Refusal, match="91 s old"):
        pool.current()


def test_credentials_are_sent_and_never_shown(stand_in, pool_of, closed_port, caplog):
    caplog.set_level(logging.DEBUG)
    proxy = stand_in(SOUND[0])
    urls = [f"http://me:s3cr%2Ft@proxy:{port}/team/?model=m" for port in (port_of(proxy), closed_port())]
    pool = pool_of(*urls, resolver=names(proxy=["127.0.0.1"]))
    assert "s3cr" not in repr(pool.look()) + pool.metrics() + caplog.text + repr(pool)
    ((path, headers),) = proxy.seen
    assert (path, headers["Host"]) == ("/team/v1/sketch?model=m", f"proxy:{port_of(proxy)}")
    assert b64decode(headers["Authorization"].removeprefix("Basic ")) == b"me:s3cr/t"


@pytest.mark.parametrize(
    "url",
    [
        "ftp://me:s3cret@host",
        "http://me:s3cret/x@host",
        "http://me:12/s3cret@host",
        "http://me:12#s3cret@host",
        "http://me:12?s3cret@host",
        "http://host?token=s3cret",
        "me:s3cret@",
        "http://host:99999",
        "http://a..b",
        "http://[::1",
        "",
    ],
)
def test_a_bad_url_is_named_by_its_place(url):
    with pytest.raises(ConfigError, match="URL 2") as error:
        parse_targets(["first", url])
    assert "s3cret" not in str(error.value)


def test_urls_as_people_type_them():
    typed = ["a", "a:1", " HTTP://A:2/ ", "https://a/x/v1/sketch", "[::1]"]
    clean = ["http://a:9282", "http://a:1", "http://a:2", "https://a/x", "http://[::1]:9282"]
    assert [str(target.url) for target in parse_targets(typed)] == clean
    with pytest.raises(ConfigError, match="same filters"):
        parse_targets(["a?model=x", "b"])
