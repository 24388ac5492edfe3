"""The client against the real daemon."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.client import Client
from tests.support.daemon import DaemonProcess, fetch
from tests.support.outside import ROOT, eventually, free_port


@pytest.fixture
def daemon(tmp_path):
    """On a port that it keeps through a restart."""
    with DaemonProcess(tmp_path, listen=f"127.0.0.1:{free_port()}") as daemon:
        yield daemon


@pytest.fixture
def service(daemon):
    port = free_port()
    environment = os.environ | {"AUCWATCH_URL": daemon.url, "PORT": str(port)}
    with subprocess.Popen([sys.executable, ROOT / "examples" / "web_service.py"], env=environment) as process:
        try:
            eventually(lambda: fetch(f"http://127.0.0.1:{port}/"))
            yield lambda route, **body: fetch(f"http://127.0.0.1:{port}/{route}", "POST", json.dumps(body).encode())
        finally:
            process.terminate()


def test_the_example_serves_through_an_outage_and_gets_the_exact_auc(daemon, service):
    chance = np.random.default_rng(6)
    frauds = chance.random(600) < 0.3
    amounts = np.round(chance.lognormal(4 + frauds), -1)
    risks = []
    for id, amount in enumerate(amounts):
        if id == 300:
            daemon.kill()
        risks.append(service("predict", id=id, amount=amount).json["risk"])
    for count, id in enumerate(chance.permutation(600).tolist()):
        if count == 300:
            daemon.start()
        assert service("outcome", id=id, fraud=bool(frauds[id])).status == 204

    eventually(lambda: daemon.report()["accepted"] >= 1200)
    assert (daemon.report()["accepted"], daemon.report()["rejected"]) == (1200, 0)
    window = daemon.window("model=fraud")
    assert (window["positives"], window["negatives"]) == (frauds.sum(), (~frauds).sum())
    assert window["auc"] == pytest.approx(roc_auc_score(frauds, risks), abs=1e-12)


def test_tokens_numpy_classes_and_the_daemons_limits(tmp_path):
    (tmp_path / "token").write_text("s3cret\n")
    config = {"auth": {"token_file": "token"}, "defaults": {"classes": [0, 1, 2]}, "limits": {"body_bytes": "8KiB"}}
    chance = np.random.default_rng(6)
    scores, labels = chance.dirichlet([1, 1, 1], 500).astype(np.float32), chance.integers(3, size=500)
    with DaemonProcess(tmp_path, config) as daemon:
        with Client(daemon.url, token="wrong", flush_timeout=0) as stranger:
            stranger.score(0, scores[0])
            eventually(lambda: daemon.metric("refused_requests_total", reason="unauthorized") >= 2)
        with Client(daemon.url, token="s3cret", version=7, flush_timeout=60) as client:
            for id in np.arange(500):
                client.score(id, scores[id])
                client.label(id, labels[id])
            client.score(None, scores[0], label="stray")
        assert stranger.stats() == (0, 0, {"unauthorized": 1})
        assert client.stats() == (1000, 0, {"rejected": 1})
        assert daemon.window()["auc"] == pytest.approx(roc_auc_score(labels, scores, multi_class="ovr"), abs=1e-12)


def test_a_batch_job_loses_nothing(tmp_path):
    with DaemonProcess(tmp_path) as daemon:
        with Client(daemon.url) as client:
            for id in range(300_000):
                client.score(id, id / 300_000)
        assert (client.stats(), daemon.report()["accepted"]) == ((300_000, 0, {}), 300_000)
