import time
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from aucwatch.client import Client
from aucwatch.config.model import FieldMapping
from tests.daemon.decode.helpers import posted


def test_calls_become_events(daemon):
    with Client(daemon.url, model="fraud", version=7) as client:
        client.score("a", 0.9, time=1e9, country="DE")
        client.score(None, 0.1, label=False, model="other", version="8", weight=2, time="2026-03-02")
        client.label("a", 1, time=datetime(2026, 3, 2, tzinfo=UTC))
    assert daemon.events == [
        {"id": "a", "score": 0.9, "model": "fraud", "version": 7, "time": 1e9, "country": "DE"},
        {"score": 0.1, "label": False, "model": "other", "version": "8", "weight": 2, "time": "2026-03-02"},
        {"id": "a", "label": 1, "model": "fraud", "time": 1772409600},
    ]
    assert client.stats() == (3, 0, {})


def test_the_time_is_that_of_the_call(daemon, client):
    before = time.time()
    client.score("a", 0.5)
    after = time.time()
    assert client.flush()
    assert before <= daemon.events[0]["time"] <= after


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (np.float64(0.1), 0.1),
        (np.float32(0.1), 0.1),
        (np.array([0.7], np.float32), 0.7),
        (np.longdouble(0.5), 0.5),
        (np.int64(2**62 + 1), 2**62 + 1),
        (np.True_, True),
        (np.str_("null"), "null"),
        (np.array([0.25]), 0.25),
        (np.array([[0.25, 0.75]]), [0.25, 0.75]),
        ([np.float32(0.25), 0.75], [0.25, 0.75]),
        (pd.Series([0.25, 0.75]), [0.25, 0.75]),
        (np.datetime64("2026-03-02T10:00:00", "ns"), "2026-03-02T10:00:00"),
        (Decimal("0.25"), 0.25),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (type("Text", (str,), {})("a\nb"), "a\nb"),
    ],
)
def test_values_that_a_model_server_has_in_hand(daemon, client, value, sent):
    client.score("a", value)
    assert client.flush()
    assert daemon.events[0]["score"] == sent


@pytest.mark.parametrize(
    "kind", [bytes, np.bytes_, bytearray, memoryview, lambda text: np.array([text]), lambda text: pd.Series([text])]
)
def test_bytes_are_sent_as_their_text(daemon, client, kind):
    client.score(kind(b"ab"), 0.3, label=kind(b"yes"), model=kind(b"m"), country=kind("Österreich".encode()), time=1)
    assert client.flush()
    assert daemon.events == [
        {"id": "ab", "score": 0.3, "label": "yes", "model": "m", "country": "Österreich", "time": 1}
    ]


def test_a_uuids_bytes_are_sent_as_that_uuid(daemon, client):
    client.score((key := uuid.UUID(int=2**127 + 5)).bytes, 0.3)
    client.score(b"customer-0000001", 0.3)
    assert client.flush()
    assert [event["id"] for event in daemon.events] == [str(key), "customer-0000001"]


@pytest.mark.parametrize("absent", [None, np.nan, pd.NA, pd.NaT, np.ma.masked, pd.Series([None], dtype="string")])
def test_a_segment_without_a_value_is_absent(daemon, client, absent):
    client.score("a", 0.3, country=absent)
    assert client.flush()
    assert daemon.events[0]["country"] is None


def test_an_array_may_be_reused_at_once(daemon, client):
    scores = np.array([0.25, 0.75])
    client.score("a", scores)
    scores[:] = 0
    assert client.flush()
    assert daemon.events[0]["score"] == [0.25, 0.75]


def test_a_bad_value_loses_only_its_own_event(daemon, client, caplog):
    circular = []
    circular.append(circular)
    bad = [float("nan"), np.float32("inf"), None, np.array([0.5, np.nan]), object(), circular, "\ud800", "x" * 2**21]
    bad += [pd.NA, pd.Series([0.5, None], dtype="Float64"), np.bytes_(b"\xff")]
    for index, value in enumerate(bad):
        client.score("bad", value, label=1)
        client.label("bad", value)
        client.score(index, 0.5, country=float("nan"))
    client.score(b"\xff", 0.5)
    client.score("bad", 0.5, weight=float("nan"))
    client.close()
    assert daemon.ids() == list(range(len(bad)))
    assert client.stats() == (len(bad), 0, {"invalid": 2 * len(bad) + 2})
    assert "weight is None, NaN or infinite" in caplog.text


@pytest.mark.parametrize(
    "arguments",
    [
        {"url": "127.0.0.1:9282"},
        {"url": "http://user:s3cret@127.0.0.1"},
        {"url": "http://127.0.0.1:port"},
        {"token": "s3cret\r\nX: y"},
        {"max_queued": 0},
        {"timeout": float("nan")},
    ],
)
def test_arguments_that_could_never_work(arguments):
    with pytest.raises(ValueError) as caught:
        Client(**arguments)
    assert "s3cret" not in str(caught.value)


def test_a_label_is_replaced_or_taken_back(daemon, client):
    client.label("a", 1, replace=True)
    client.label("b", None, replace=True)
    client.label("c", float("nan"), replace=True)
    client.label("d", None)
    assert client.flush()
    assert [(event["label"], event["replace"]) for event in daemon.events] == [(1, True), (None, True)]
    assert client.stats().dropped == {"invalid": 2}


def test_a_tuple_is_the_id_that_the_daemon_makes_of_its_parts(daemon, client):
    client.label((np.int64(1), "a|\\"), 1)
    assert client.flush()
    by_daemon = posted("x,y,label\n1,a|\\,1\n", FieldMapping().naming({"id": ["x", "y"]}))
    assert daemon.ids() == by_daemon.column("id")
