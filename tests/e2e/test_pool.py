"""`aucwatch pool` and its replicas, as processes."""

import asyncio
import subprocess
import time
from contextlib import ExitStack

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.pool.targets import parse_targets
from aucwatch.web.pool import Pool
from tests.support.daemon import DaemonProcess, aucwatch
from tests.support.outside import eventually, program

CONFIG = {"defaults": {"windows": [2000], "drift": {"enabled": False}}}
HOSTS = ["127.0.0.1", "127.0.0.2", "127.0.0.3"]


@pytest.fixture
def fleet(tmp_path):
    """Three daemons on one port, as behind a headless service. Each ranks well, on a scale of its own."""
    rng, daemons, port = np.random.default_rng(0), [], 0
    with ExitStack() as stack:
        for shift, host in enumerate(HOSTS):
            daemon = stack.enter_context(
                DaemonProcess(tmp_path / host, CONFIG | {"hosts": ["replicas.test"]}, listen=f"{host}:{port}")
            )
            port = daemon.url.rpartition(":")[2]
            label = rng.random(3000) < 0.3
            score = rng.normal(2 * label + 2 * shift).round(2)
            daemon.post([{"score": s, "label": y} for s, y in zip(score.tolist(), label.tolist(), strict=True)])
            daemon.held = label[-2000:], score[-2000:]
            daemons.append(daemon)
        yield daemons


def true_auc(daemons):
    label, score = np.concatenate([daemon.held for daemon in daemons], axis=1)
    return pytest.approx(roc_auc_score(label, score), abs=1e-12)


def test_a_replica_dies_and_comes_back(fleet, tmp_path):
    urls = [daemon.url.replace("//", "//me:s3cret@") for daemon in fleet]
    with DaemonProcess(tmp_path / "pool", command=("pool", *urls, urls[0]), flags=("--interval", "0.1s")) as pool:
        assert pool.metric("auc") == pool.window()["auc"] == true_auc(fleet)
        assert pool.window().keys() >= fleet[0].window().keys()
        assert pool.metric("pool_complete") == 1
        assert pool.report("model=other")["windows"] == pool.report("window=1h")["windows"] == []
        assert pool.get("/v1/report?modle=x").status == 400

        fleet[2].kill()
        eventually(lambda: pool.metric("pool_complete") == 0)
        assert pool.metric("auc", partial="true") == true_auc(fleet[:2])
        assert pool.metric("pool_replica_up", replica=fleet[2].url) == 0
        assert [replica["state"] == "up" for replica in pool.report()["pool"]["replicas"]] == [True, True, False]
        assert pool.get("/-/ready").status == pool.get("/-/healthy").status == 200
        metrics = pool.get("/metrics").body

        fleet[2].start()
        eventually(lambda: pool.metric("pool_complete") == 1)
        assert (pool.metric("auc"), pool.metric("auc", partial="true")) == (true_auc(fleet), None)
        assert pool.stop() == 0
    assert f"{fleet[2].url} is missing" in pool.log
    assert "s3cret" not in pool.log + metrics.decode()
    assert "Traceback" not in pool.log
    # Status 3 is for remarks on style; 1 is for text that Prometheus cannot read.
    assert subprocess.run([program("promtool"), "check", "metrics"], input=metrics).returncode in (0, 3)


def test_a_name_is_resolved_afresh_at_each_fetch(fleet):
    addresses = {}

    async def resolver(host):
        return addresses[host]

    name = fleet[0].url.replace(HOSTS[0], "replicas.test")
    pool = Pool(parse_targets([name]), 15, 30, expect=2, resolver=resolver)
    for count, complete in ((2, True), (3, True), (1, False)):
        addresses["replicas.test"] = HOSTS[:count]
        asyncio.run(pool.fetch())
        snapshot = pool.current()
        assert (snapshot.windows[0].figures["auc"], snapshot.complete) == (true_auc(fleet[:count]), complete)


def test_a_wrong_call_is_one_line():
    done = aucwatch("pool", "ftp://me:s3cret@127.0.0.1")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "URL 1" in done.stderr
    assert "s3cret" not in done.stderr


def test_labels_through_a_load_balancer_a_replaced_pod_and_a_fall(tmp_path):
    config, rng = {"defaults": {"windows": [1000], "reference": {"auc": 0.92}}}, np.random.default_rng(0)

    def send(name, shift, label_to):
        """Prediction n goes to replica n % 3."""
        label = rng.random(3000) < 0.3
        score, goes_to = rng.normal(shift * label), label_to(np.arange(3000))
        for at, daemon in enumerate(daemons):
            daemon.post([{"id": f"{name}{n}", "score": score.item(n)} for n in range(at, 3000, 3)])
            daemon.post([{"id": f"{name}{n}", "label": label.item(n)} for n in np.flatnonzero(goes_to == at)])
        # A fetch that began earlier may count a batch that the windows are yet to take.
        sent = time.time()
        eventually(lambda: pool.report()["pool"]["fetched_at"] > sent)
        assert pool.report()["accepted"] == sum(daemon.report()["accepted"] for daemon in daemons)
        return roc_auc_score(label, score)

    with ExitStack() as stack:
        daemons = [stack.enter_context(DaemonProcess(tmp_path / name, config, ["--in-memory"])) for name in "abc"]
        command = ("pool", *(daemon.url for daemon in daemons))
        pool = stack.enter_context(DaemonProcess(tmp_path / "pool", command=command, flags=("--interval", "0.1s")))

        send("balanced", 2, lambda n: n // 3 % 3)
        assert pool.metric("pool_unmatched_ratio") == pytest.approx(2 / 3, abs=0.001)
        assert (pool.metric("pool_complete"), pool.metric("pool_labels_unmatched")) == (0, 1)
        assert "labels found no prediction" in pool.log
        send("routed", 2, lambda n: n % 3)
        send("routed again", 2, lambda n: n % 3)
        assert (pool.metric("pool_complete"), pool.metric("drift_firing", signal="level")) == (1, 0)

        daemons[2].kill()
        listen = daemons[2].url.removeprefix("http://")
        daemons[2] = stack.enter_context(DaemonProcess(tmp_path / "new", config, ["--in-memory"], listen))
        eventually(lambda: pool.metric("pool_lost_replicas") == 1)
        assert (pool.metric("pool_replicas_up"), pool.metric("pool_complete"), pool.window()["partial"]) == (3, 0, True)
        assert "is gone with its pairs" in pool.log

        auc = send("worse", 1, lambda n: n % 3)
        assert (pool.metric("pool_complete"), pool.metric("reference_auc")) == (1, 0.92)
        assert pool.metric("auc_drift") == pytest.approx(auc - 0.92, abs=1e-12)
        assert pool.metric("drift_firing", signal="level") == pool.metric("serving") == 1
        assert pool.metric("build_info", role="pool") == 1


def test_the_pools_own_port_takes_tokens(tmp_path):
    for role in ("admin", "read"):
        (tmp_path / role).write_text(f"{role}-s3cret\n")
    config = {"auth": {"token_file": "admin", "read_token_file": "read"}, "log": {"format": "json"}}
    flags = ("-c", str(tmp_path / "aucwatch.yaml"))
    with (
        DaemonProcess(tmp_path / "daemon") as daemon,
        DaemonProcess(tmp_path, config, flags, command=("pool", daemon.url)) as pool,
    ):
        for path, without in (("/metrics", 401), ("/v1/report", 401), ("/-/ready", 200), ("/-/healthy", 200)):
            assert pool.get(path).status == without
            assert pool.request("GET", path, headers={"Authorization": "Bearer read-s3cret"}).status == 200
    assert pool.log.startswith("{")
    assert "s3cret" not in pool.log
