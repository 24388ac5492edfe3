import gzip
import json
import random
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
from openapi_spec_validator import validate
from sklearn.metrics import roc_auc_score

from aucwatch.client import Client
from tests.support.daemon import ClockedDaemon, DaemonProcess, aucwatch, json_lines
from tests.support.outside import eventually, free_port

PAIR = {"score": 0.9, "label": 1}


def on_one_port(folder, config=None, flags=()):
    return DaemonProcess(folder, config, flags, listen=f"127.0.0.1:{free_port()}")


def test_three_forwarders_and_random_kills_give_the_exact_auc(tmp_path):
    rng, rounds, size = np.random.default_rng(0), 60, 50
    labels = rng.random((2, rounds, size)) < 0.3
    scores = np.round(rng.normal(labels), 2)
    with ExitStack() as running:
        daemon = running.enter_context(on_one_port(tmp_path / "daemon"))
        pods = [
            running.enter_context(on_one_port(tmp_path / str(n), flags=["--forward", daemon.url])) for n in range(3)
        ]
        clients = [running.enter_context(Client(pod.url, flush_timeout=120)) for pod in pods]

        def kill_at_random():
            chance = random.Random(0)
            for victim in chance.sample([daemon, daemon, *pods, *pods], 8):
                time.sleep(chance.uniform(0, 0.6))
                victim.kill()
                victim.start()

        with ThreadPoolExecutor(1) as killer:
            killing = killer.submit(kill_at_random)
            for step in range(rounds):
                for n in range(size):
                    clients[n % 3].score(f"{step}-{n}", scores[0, step, n])
                    clients[(n + 1) % 3].label(f"{step}-{n}", labels[0, step, n])
                    clients[n % 3].score(None, scores[1, step, n], label=labels[1, step, n])
                time.sleep(0 if killing.done() else 0.15)
            killing.result()
        assert all(client.flush() and not client.stats().dropped for client in clients)
        assert [pod.stop() for pod in pods] == [0, 0, 0]
        window = daemon.window()
        assert (window["positives"], window["negatives"]) == (labels.sum(), (~labels).sum())
        assert window["auc"] == pytest.approx(roc_auc_score(labels.ravel(), scores.ravel()), abs=1e-12)
        assert daemon.metric("source_backlog", source="forwarders") is None


def test_a_forwarder_takes_what_the_daemon_takes_and_stays_small(tmp_path):
    (tmp_path / "pairs.csv").write_text("score,label\n" + "0.2,0\n" * 30)
    (tmp_path / "token").write_text("s3cret")
    reply = json.dumps({"predictions": [0.7]}).encode()
    config = {"auth": {"token_file": str(tmp_path / "token")}}
    token = {"Authorization": "Bearer s3cret"}
    with (
        DaemonProcess(tmp_path / "daemon") as daemon,
        DaemonProcess(tmp_path / "pod", config, ["--forward", daemon.url]) as pod,
    ):
        assert pod.post([PAIR]).status == 401
        keyed = [pod.post([PAIR], headers=token | {"Idempotency-Key": "k"}).json for _ in range(2)]
        assert [(each["accepted"], each["duplicates"]) for each in keyed] == [(1, 0), (0, 1)]
        assert keyed[0].keys() == daemon.post([PAIR], "/v1/events?model=other").json.keys()
        assert pod.post(gzip.compress(b"score\n0.8\n0.9\n"), "/v1/events?model=b&id=x", token).json["accepted"] == 2
        large = json_lines([PAIR | {"note": "x" * 1000}] * 30_000)
        assert pod.post(large, headers=token).json["accepted"] == 30_000
        assert [pod.post(body, headers=token).status for body in (b"\n", b"\x1f\x8bx")] == [400, 400]
        for kind in ("request", "response"):
            headers = {"Ce-Type": f"org.kubeflow.serving.inference.{kind}", "X-Order": "order-1"}
            assert pod.post(reply, "/v1/kserve?token=s3cret&id_from=X-Order", headers).status == 200
        pod.post([{"id": "order-1", "label": 0}, {"id": "order-2", "label": "perhaps"}], headers=token)
        for _ in range(2):  # The daemon knows the rows again.
            sent = aucwatch("send", tmp_path / "pairs.csv", "--url", pod.url, "--token-file", tmp_path / "token")
        assert sent.stdout.startswith("30 accepted") and "will check them later" in sent.stderr

        eventually(lambda: pod.metric("forward_backlog_events") == 0)
        window = daemon.window("model=default&window=100000")
        assert (window["positives"], window["negatives"]) == (30_001, 31)
        assert daemon.metric("predictions_total", model="b") == 1
        assert pod.metric("forward_events_total", outcome="rejected") == 1 and "line 2: bad_label" in pod.log
        validate(pod.get("/openapi.json").json)
        assert not any("numpy" in each.path for each in psutil.Process(pod.process.pid).memory_maps())
        assert not any(b"s3cret" in file.read_bytes() for file in pod.folder.rglob("*") if file.is_file())


def test_a_refused_token_fills_the_spool_and_a_new_one_empties_it(tmp_path):
    (tmp_path / "token").write_text("right")
    (tmp_path / "own").write_text("wrong")
    with DaemonProcess(tmp_path, {"auth": {"token_file": "token"}}) as daemon:
        forward = {"url": daemon.url, "token_file": str(tmp_path / "own"), "spool_bytes": 10_000}
        with DaemonProcess(tmp_path / "pod", {"forward": forward}) as pod:
            assert pod.post(b" ").status == 400  # Its line in the log must not crowd out the next.
            replies = [pod.post([PAIR] * 100) for _ in range(5)]
            assert [reply.status for reply in replies] == [200] * 3 + [503] * 2 and replies[3].headers["Retry-After"]
            assert pod.log.count("the spool is full") == 1
            eventually(lambda: pod.metric("forward_failing"))
            assert (pod.metric("forward_backlog_events"), pod.metric("accepting_writes")) == (300, 0)
            assert pod.metric("forward_oldest_age_seconds") > 0 and "HTTP 401" in pod.log
            (tmp_path / "own").write_text("right")
            assert pod.stop() == 0
        assert daemon.report()["accepted"] == 300


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit, which is Linux's")
def test_a_large_body_that_finds_no_room_on_disk_shows_in_the_metrics(tmp_path):
    with ClockedDaemon(tmp_path) as daemon, DaemonProcess(tmp_path / "pod", flags=["--forward", daemon.url]) as pod:
        resource.prlimit(pod.process.pid, resource.RLIMIT_FSIZE, (500_000, resource.RLIM_INFINITY))
        assert (pod.post([PAIR] * 20_000).status, pod.metric("accepting_writes")) == (503, 0)
        assert (pod.post([PAIR]).status, pod.metric("accepting_writes")) == (200, 1)


@pytest.mark.parametrize(
    ("config", "said"),
    [({"sources": [{"type": "file", "path": "*.csv"}]}, "reads no sources"), ({"fields": {"id": "a"}}, "belong in")],
)
def test_settings_that_a_forwarder_would_ignore_are_refused(tmp_path, config, said):
    (tmp_path / "a.yaml").write_text(json.dumps(config | {"forward": {"url": f"http://127.0.0.1:{free_port()}"}}))
    checked = aucwatch("check-config", tmp_path / "a.yaml")
    assert checked.returncode == 2 and said in checked.stderr


IMPATIENT = """
import os, runpy, sys
import aucwatch.forward.server

def in_this_process(program, arguments, environment):
    sys.argv[1:] = arguments[-1:]
    runpy.run_module("aucwatch.forward")
    sys.exit()

aucwatch.forward.server.DRAIN_SECONDS, os.execve = 0.1, in_this_process
runpy.run_module("aucwatch", run_name="__main__")
"""


def test_a_forwarder_that_is_told_to_stop_waits_for_its_daemon_only_in_a_pod(tmp_path, monkeypatch):
    daemon = DaemonProcess(tmp_path / "daemon", listen=(address := f"127.0.0.1:{free_port()}"))
    forwarder = DaemonProcess(tmp_path / "forwarder", {"forward": {"url": f"http://{address}"}})
    forwarder.program = sys.executable, "-c", IMPATIENT
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with forwarder:
        forwarder.post([PAIR])
        assert forwarder.stop() == 1
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    with forwarder:
        forwarder.process.terminate()
        eventually(lambda: forwarder.log.count("passing on 1 events") > 2)
        with daemon:
            assert (forwarder.process.wait(60), daemon.report()["accepted"]) == (0, 1)
