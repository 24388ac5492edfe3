import gzip
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.client import Client
from aucwatch.monitor.commands import Ingest
from aucwatch.priority import MANY
from aucwatch.web.batcher import RequestBatcher
from tests.support.daemon import ClockedDaemon, json_lines

RIGHT = [{"score": 0.9, "label": 1}, {"score": 0.1, "label": 0}]


@pytest.fixture
def daemon(tmp_path):
    with ClockedDaemon(tmp_path, {"defaults": {"windows": [1000]}, "limits": {"body_bytes": 1_000_000}}) as daemon:
        yield daemon


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (json_lines(RIGHT), {}),
        (json.dumps(RIGHT, indent=2).encode(), {"Content-Type": "application/json"}),
        (b"score,label\n0.9,1\n0.1,0\n", {"Content-Type": "text/csv"}),
        (gzip.compress(json_lines(RIGHT)), {"Content-Encoding": "gzip"}),
        (gzip.compress(b"Score;Label\r\n0,9;yes\r\n0,1;no\r\n"), {}),
        (iter([json_lines(RIGHT[:1]), b"\n" * 200_000, json_lines(RIGHT[1:])]), {}),
    ],
)
def test_each_kind_of_body_reaches_the_gauges(daemon, body, headers):
    reply = daemon.request("POST", "/v1/events", body, headers)
    assert {key: value for key, value in reply.json.items() if value} == {"accepted": 2}
    assert (daemon.metric("auc", window="1000"), daemon.metric("gini")) == (1, 1)


def test_a_bad_event_is_rejected_alone_and_counted(daemon):
    reply = daemon.post(b'{"score":0.4,"label":1}\n{"score":NaN,"label":1}\n' + b"[" * 100_000 + b"\n")
    assert (reply.status, reply.json["accepted"]) == (200, 1)
    assert reply.json["errors"][0] == {"line": 2, "reason": "bad_score", "message": "score is NaN"}
    assert daemon.post([{"score": 1, "label": 2}]).status == 400
    assert [daemon.metric("rejected_events_total", reason=r) for r in ("bad_score", "bad_label")] == [1, 1]
    assert daemon.report()["rejected"] == 3


def test_an_undefined_figure_has_no_series(daemon):
    daemon.post(RIGHT[1:])
    assert (daemon.metric("auc"), daemon.metric("positives"), daemon.window()["auc"]) == (None, 0, None)


def test_query_parameters_fill_absent_fields(daemon):
    daemon.post([{"id": "a", "score": 0.9}, {"id": "a"}], "/v1/events?model=fraud&label=1")
    assert (daemon.window()["model"], daemon.window()["positives"]) == ("fraud", 1)


@pytest.mark.parametrize(
    "body", [json_lines(RIGHT) * 30_000, gzip.compress(b"\n" * 50_000_000), iter([json_lines(RIGHT) * 1000] * 30)]
)
def test_a_body_past_the_limit_applies_nothing(daemon, body):
    reply = daemon.request("POST", "/v1/events", body)
    assert (reply.status, daemon.report()["accepted"]) == (413, 0)
    assert "limits.body_bytes" in reply.json["error"]
    assert daemon.metric("refused_requests_total", reason="body_too_large") == 1


@pytest.mark.parametrize(
    ("method", "path", "body", "cause"),
    [
        ("POST", "/v1/events", b"", "no event"),
        ("POST", "/v1/events", b"p,y\n0.5,1\n", "p, y"),
        ("POST", "/v1/events", gzip.compress(json_lines(RIGHT))[:-9], "gzip"),
        ("GET", "/v1/report?modle=a", None, "modle"),
        ("DELETE", "/v1/streams", None, "name the model"),
        ("DELETE", "/v1/streams?model=a&verison=1", None, "verison"),
        ("PUT", "/v1/reference?model=a", json_lines(RIGHT[:1]), "both classes"),
    ],
)
def test_a_wrong_request_is_told_the_cause(daemon, method, path, body, cause):
    reply = daemon.request(method, path, body)
    assert reply.status == 400
    assert cause in reply.json["error"]


def test_the_report_and_the_curves_take_filters(daemon):
    daemon.post([event | {"model": "a", "version": version} for event in RIGHT for version in ("", "2")])
    daemon.post([event | {"model": "b"} for event in RIGHT])
    assert [(w["model"], w["version"]) for w in daemon.report("model=a&version=")["windows"]] == [("a", "")]
    [curves] = daemon.get("/v1/curves?model=b&window=1000").json["curves"]
    assert (curves["roc"]["fpr"], curves["roc"]["tpr"]) == ([0, 0, 1], [0, 1, 1])


def test_deleting_a_version_forgets_its_pairs_and_ids_for_good(daemon):
    events = [{"id": "a", "score": 0.5, "version": version} for version in "12"]
    daemon.post(events)
    assert daemon.request("DELETE", "/v1/streams?model=default&version=1").json["deleted_versions"] == ["1"]
    daemon.restart()
    assert [version["version"] for version in daemon.report()["versions"]] == ["2"]
    assert daemon.post(events).json["accepted"] == 1


def test_a_reference_is_set_from_a_body_and_forgotten(daemon):
    rng = np.random.default_rng(5)
    labels = rng.integers(0, 2, 2000)
    scores = labels + rng.normal(size=2000)
    body = json_lines({"score": s, "label": y} for s, y in zip(scores.tolist(), labels.tolist(), strict=True))
    assert daemon.request("PUT", "/v1/reference?model=default", body).json["accepted"] == 2000
    daemon.post(RIGHT)
    daemon.restart()
    expected = roc_auc_score(labels, scores)
    assert daemon.metric("reference_auc") == pytest.approx(expected, abs=1e-12)
    assert daemon.metric("gini_drift") == pytest.approx(2 * (1 - expected), abs=1e-12)
    daemon.request("DELETE", "/v1/reference?model=default")
    assert daemon.metric("reference_auc") is None


def test_a_reference_file_is_read_at_reload(daemon):
    (daemon.folder / "validation.csv").write_text("score,label\n" + "0.9,1\n0.3,1\n0.5,0\n0.1,0\n" * 100)
    assert daemon.reload({"defaults": {"windows": [9], "reference": {"file": "validation.csv"}}}).status == 200
    daemon.post([event | {"model": "any"} for event in RIGHT])
    assert daemon.metric("reference_auc") == 0.75
    assert "missing.csv" in daemon.reload({"defaults": {"reference": {"file": "missing.csv"}}}).text


def test_a_bad_config_leaves_the_old_one_running(daemon):
    daemon.post(RIGHT)
    reply = daemon.reload({"defaults": {"windwos": [5]}})
    assert (reply.status, daemon.metric("config_last_reload_successful")) == (500, 0)
    assert "windwos" in reply.text
    assert daemon.metric("auc", window="1000") == 1
    assert daemon.reload({"defaults": {"windows": [5]}, "gauges": ["gini"]}).status == 200
    assert (daemon.metric("gini", window="5"), daemon.metric("auc"), daemon.metric("positives")) == (1, None, 1)


def test_label_delay_is_exported(daemon):
    daemon.post([{"id": "a", "score": 0.5}])
    daemon.advance(90)
    daemon.post([{"id": "a", "label": 1}])
    buckets = [daemon.metric("label_delay_seconds_bucket", le=bound) for bound in ("60.0", "600.0")]
    assert (buckets, daemon.metric("label_delay_seconds_sum")) == ([0, 1], 90)


def test_model_server_events_without_a_prediction_are_acknowledged_and_counted(daemon):
    request_event = {"Ce-Type": "org.kubeflow.serving.inference.request", "Ce-Id": "a"}
    assert daemon.post(b'{"instances":[[1]]}', "/v1/kserve", request_event).status == 200
    assert daemon.metric("skipped_inference_events_total") == 1


def test_a_slow_commit_holds_up_no_reader_and_the_writes_behind_it_share_the_next(daemon, monkeypatch):
    store, syncing, disk, commits = daemon.daemon.recorder.store, Event(), Event(), []
    commit, deliver, delivered = store.commit, RequestBatcher.submit, []

    def slow_commit(commands, *rest):
        commands = list(commands)
        syncing.set()
        disk.wait(30)
        commits.extend(len(command.batch) for command in commands if isinstance(command, Ingest))
        return commit(commands, *rest)

    def counted(batcher, delivery):
        delivered.append(delivery)
        return deliver(batcher, delivery)

    monkeypatch.setattr(store, "commit", slow_commit)
    monkeypatch.setattr(RequestBatcher, "submit", counted)
    with ThreadPoolExecutor(9) as senders:
        replies = [senders.submit(daemon.post, RIGHT)]
        syncing.wait(30)
        replies += [senders.submit(daemon.post, RIGHT) for _ in range(8)]
        while len(delivered) < 9:
            assert [daemon.get(path).status for path in ("/metrics", "/-/healthy", "/-/ready")] == [200] * 3
        assert daemon.report()["accepted"] == 0
        disk.set()
    assert [reply.result().json["accepted"] for reply in replies] == [2] * 9
    assert [size for size in commits if size] == [2, 16]


def test_the_client_is_understood_by_a_daemon_that_maps_fields(daemon):
    daemon.reload({"fields": {"score": "p", "label": "y"}})
    daemon.post([{"p": 0.1, "y": 0}])
    with Client(daemon.url) as client:
        client.score("a", 0.9, time=daemon.now)
        client.label("a", 1, time=daemon.now)
    assert daemon.window()["auc"] == 1


def test_a_reference_is_refused_where_drift_is_off(daemon):
    daemon.reload({"defaults": {"drift": {"enabled": False}}})
    assert "drift.enabled" in daemon.request("PUT", "/v1/reference?model=a", json_lines(RIGHT * 2)).json["error"]


def test_a_mistyped_parameter_is_refused_and_an_unused_one_is_logged(daemon, caplog):
    reply = daemon.post(RIGHT, "/v1/events?modle=fraud")
    assert (reply.status, "did you mean model?" in reply.text) == (400, True)
    assert daemon.post(RIGHT, "/v1/events?model=fraud&country=DE").json["accepted"] == 2
    assert "is no field, segment or tag" in caplog.text
    assert [window["model"] for window in daemon.report()["windows"]] == ["fraud"]


def test_small_requests_that_share_a_commit_each_get_their_own_answer(daemon):
    def post(number):
        bad = [{"score": "high", "label": 1}] * (number % 3)
        reply = daemon.post(RIGHT * (number % 5 + 1) + bad).json
        return reply["accepted"], reply["rejected"]

    release = Event()
    daemon.daemon.writer.call(lambda: release.wait(60))
    with ThreadPoolExecutor(200) as pool:
        answers = pool.map(post, range(200))
        release.set()
        assert list(answers) == [(2 * (number % 5 + 1), number % 3) for number in range(200)]
    assert daemon.report()["accepted"] == 1200


def test_threads_take_short_turns_only_while_an_answer_is_made(daemon, monkeypatch):
    usual = sys.getswitchinterval()
    monkeypatch.setattr(daemon.daemon, "metrics", lambda: [b"%f" % sys.getswitchinterval()])
    assert float(daemon.get("/metrics").text) < usual / 10
    assert sys.getswitchinterval() == usual


@pytest.mark.parametrize(("shops", "shown"), [(3, 8), (MANY, 2 * MANY)])
def test_with_many_streams_the_page_does_not_start_a_step_but_a_report_does(tmp_path, shops, shown):
    def on_page():
        return daemon.get("/-/page/detail?model=default&version=&segment=").json["stream"]["pairs"]

    with ClockedDaemon(tmp_path, {"defaults": {"segments": ["shop"]}}) as daemon:
        daemon.post([pair | {"shop": shop} for shop in range(shops) for pair in RIGHT])
        daemon.report()
        daemon.post(RIGHT)
        assert on_page() == shown
        daemon.report()
        assert on_page() == 2 * shops + 2


def test_the_copy_of_a_transformer_is_skipped_with_a_notice(tmp_path, caplog):
    with ClockedDaemon(tmp_path, in_memory=True) as daemon:
        reply = daemon.post(b'{"predictions":[0.5]}', "/v1/kserve", {"Ce-Id": "a", "Ce-Component": "transformer"})
        assert (reply.status, reply.json["accepted"], daemon.metric("skipped_inference_events_total")) == (200, 0, 1)
    assert "component=transformer" in caplog.text


def test_replace_and_the_naming_of_fields_are_known_parameters(tmp_path, caplog):
    with ClockedDaemon(tmp_path, in_memory=True) as daemon:
        reply = daemon.post([{"order": "a", "label": 1}], "/v1/events?replace=true&fields.id=order")
    assert (reply.json["accepted"], "no field and no segment" in caplog.text) == (1, False)
