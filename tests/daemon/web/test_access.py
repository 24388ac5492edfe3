import gzip
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import quote, quote_plus, urlsplit

import pytest

from aucwatch.web import access, bodies, listener, receiving
from tests.support.daemon import ClockedDaemon, json_lines

PAIR = json_lines([{"score": 0.9, "label": 1}])
TOKEN = "s3cret-token"
WRITES = [
    ("POST", "/v1/events"),
    ("POST", "/v1/kserve"),
    ("PUT", "/v1/reference?model=a"),
    ("DELETE", "/v1/reference?model=a"),
    ("DELETE", "/v1/streams?model=a"),
    ("POST", "/-/reload"),
]


@pytest.fixture
def guarded(tmp_path):
    (tmp_path / "token").write_text(TOKEN + "\n")
    with ClockedDaemon(tmp_path, {"auth": {"token_file": "token"}}, in_memory=True) as daemon:
        yield daemon


@pytest.fixture
def daemon(tmp_path):
    with ClockedDaemon(tmp_path, in_memory=True) as daemon:
        yield daemon


def connect(daemon, sent=b""):
    connection = socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port), timeout=20)
    connection.sendall(sent)
    return connection


def read_to_end(connection):
    with connection, suppress(ConnectionResetError):
        return connection.makefile("rb").read()
    return b""


def test_every_write_needs_the_token_and_no_figure_does(guarded):
    for method, path in WRITES:
        for headers in ({}, {"Authorization": "Bearer wröng"}, {"Authorization": TOKEN}):
            assert guarded.request(method, path, PAIR, headers).status == 401, path
        assert guarded.request(method, path, PAIR, {"Authorization": f"bearer {TOKEN}"}).status != 401
    assert [guarded.get(path).status for path in ("/metrics", "/v1/report", "/-/ready")] == [200] * 3


def test_only_the_logger_route_takes_the_token_in_its_url_and_it_is_never_logged(guarded, caplog):
    caplog.set_level("DEBUG")
    assert guarded.post(PAIR, f"/v1/events?token={TOKEN}").status == 401
    assert guarded.post(b'{"predictions":[0.5]}', f"/v1/kserve?token={TOKEN}", {"Ce-Id": "a"}).json["accepted"] == 1
    guarded.post(b'{"predictions":["x"]}', f"/v1/kserve?token={TOKEN}", {"Ce-Id": "b"})
    read_to_end(connect(guarded, f"POST /v1/kserve?token={TOKEN} \x01 HTTP/9\r\n\r\n".encode()))
    read_to_end(connect(guarded, f"POST / HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\x01\r\n\r\n".encode()))
    assert "rejected POST /v1/kserve" in caplog.text
    assert TOKEN not in caplog.text


@pytest.mark.parametrize(
    ("token", "written"),
    [
        ("a+b/c==", str),
        ("a+b/c==", quote),
        ("a%41+b", str),
        ("a+b&c", lambda token: quote(token, safe="+")),
        ("a b+c", quote_plus),
    ],
)
def test_a_token_in_the_url_works_as_typed_or_encoded(tmp_path, token, written):
    (tmp_path / "token").write_text(token)
    with ClockedDaemon(tmp_path, {"auth": {"token_file": "token"}}, in_memory=True) as daemon:
        assert daemon.post(b"{}", f"/v1/kserve?version=1&token={written(token)}").status == 200
        assert daemon.post(b"{}", f"/v1/kserve?token={written(token)}x").status == 401


def test_a_refusal_says_how_to_send_the_token_and_is_logged_once_a_minute(guarded, caplog, monkeypatch):
    monkeypatch.setattr(access._throttle, "_allowed_at", {})
    for _ in range(3):
        assert "?token=TOKEN" in guarded.post(b"{}", f"/v1/kserve?token={TOKEN}x").json["error"]
        assert "?token" not in guarded.post(PAIR).json["error"]
        guarded.post(b"{}", f"/v1/kserve&token={TOKEN}")
    logger, sender, _ = (line for line in caplog.messages if line.startswith("refused"))
    assert "/v1/kserve from 127.0.0.1" in logger and "the token is wrong" in logger
    assert "/v1/events" in sender and "there is no token" in sender
    assert TOKEN not in caplog.text
    monkeypatch.setattr(access._throttle, "seconds", 0)
    guarded.post(PAIR)
    assert caplog.text.count("/v1/events") == 2


def test_a_reload_reads_the_token_again(guarded):
    (guarded.folder / "token").write_text("new")
    guarded.daemon.reload()
    statuses = [guarded.post(PAIR, headers={"Authorization": f"Bearer {token}"}).status for token in (TOKEN, "new")]
    assert statuses == [401, 200]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://shop.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "http://rebound.example:9282", "Host": "rebound.example:9282"},
    ],
)
def test_a_page_of_another_origin_cannot_write(daemon, headers):
    assert [daemon.request(method, path, PAIR, headers).status for method, path in WRITES] == [403] * len(WRITES)
    assert daemon.post(PAIR, headers={"Origin": daemon.url}).status == 200


def test_connections_that_send_no_whole_request_are_closed(daemon, monkeypatch):
    monkeypatch.setattr(listener, "FIRST_REQUEST_SECONDS", 0.1)
    monkeypatch.setattr(listener, "IDLE_SECONDS", 0.1)
    monkeypatch.setattr(receiving, "SILENCE_SECONDS", 0.1)
    post = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\n"
    silent, half_headers = connect(daemon), connect(daemon, post)
    half_body = connect(daemon, post + b"Content-Length: 900\r\n\r\n" + PAIR)
    idle = connect(daemon, b"GET /-/healthy HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert [read_to_end(silent), read_to_end(half_headers)] == [b"", b""]
    assert read_to_end(half_body).startswith(b"HTTP/1.1 408")
    assert read_to_end(idle).startswith(b"HTTP/1.1 200")
    assert daemon.report()["accepted"] == 0


def test_at_the_bound_on_connections_the_longest_unused_makes_room(daemon, monkeypatch):
    monkeypatch.setattr(listener, "_MOST_CONNECTIONS", 10)
    monkeypatch.setattr(listener, "FIRST_REQUEST_SECONDS", 1000)
    with ExitStack() as held:
        first, *_ = (held.enter_context(connect(daemon)) for _ in range(30))
        assert daemon.post(PAIR).status == 200
        assert read_to_end(first) == b""


def test_bodies_past_the_memory_budget_all_get_through_in_turn(daemon, monkeypatch):
    monkeypatch.setattr(bodies, "_BUDGET", 100_000)
    with ThreadPoolExecutor(8) as senders:
        replies = list(senders.map(daemon.post, [PAIR * 30_000] * 8))
    assert [reply.json["accepted"] for reply in replies] == [30_000] * 8


@pytest.mark.parametrize(
    ("accepted", "packed"), [("gzip", True), ("br, GZIP;q=0.5", True), ("identity", False), ("gzip; q=0.0", False)]
)
def test_metrics_are_gzipped_for_those_who_ask(daemon, accepted, packed):
    daemon.post(PAIR)
    reply = daemon.request("GET", "/metrics", None, {"Accept-Encoding": accepted})
    assert reply.headers["Content-Encoding"] == ("gzip" if packed else None)
    assert b"aucwatch_positives{" in (gzip.decompress(reply.body) if packed else reply.body)
