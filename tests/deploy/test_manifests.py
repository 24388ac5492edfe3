"""Compose, Kustomize and systemd files, checked by their own tools and against the daemon."""

import json
import re
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from aucwatch.config.load import load_config
from aucwatch.config.values import parse_size
from tests.deploy.grafana import DASHBOARDS
from tests.deploy.kubernetes import DEPLOY, kustomize, one
from tests.support.daemon import DaemonProcess
from tests.support.installing import run
from tests.support.outside import eventually, program
from tests.support.prometheus import promtool, shipped_rules


def compose(*flags):
    command = [program("docker-compose"), "--file", DEPLOY / "compose/compose.yaml", *flags]
    return json.loads(run(*command, "config", "--format", "json"))["services"]


def mounts(service):
    return {
        volume["target"]: Path(volume["source"]) for volume in service.get("volumes", ()) if volume["type"] == "bind"
    }


def test_compose_publishes_on_loopback_and_keeps_kafka_to_its_profile():
    assert compose().keys() == {"demo", "prometheus", "alertmanager", "grafana"}
    services = compose("--profile", "kafka")
    assert services.keys() - compose().keys() == {"kafka", "topics", "consumer"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert all(source.exists() for service in services.values() for source in mounts(service).values())
    (source,) = load_config(mounts(services["consumer"])[services["consumer"]["command"][-1]]).sources
    assert f"INSIDE://{source.brokers}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]


def test_the_prometheus_of_compose_starts_with_the_shipped_rules(tmp_path):
    def moved(text):
        return re.sub(r"(?<![\w.])/(etc/aucwatch|prometheus)\b", str(tmp_path), text)

    service = compose()["prometheus"]
    for target, source in mounts(service).items():
        Path(moved(target)).write_text(moved(source.read_text()))
    config_file = moved(service["command"][0]).removeprefix("--config.file=")
    rules = yaml.safe_load(shipped_rules())["groups"][0]["rules"]
    assert f"SUCCESS: {len(rules)} rules found" in promtool("check", "config", config_file)


def test_the_grafana_of_compose_is_given_the_shipped_dashboards():
    mounted = mounts(compose()["grafana"])
    (provisioning,) = mounted["/etc/grafana/provisioning/dashboards"].iterdir()
    (provider,) = yaml.safe_load(provisioning.read_text())["providers"]
    assert mounted[provider["options"]["path"]] == DEPLOY / "grafana/dashboards"


def test_kubernetes_gets_the_shipped_rules_and_dashboards():
    objects = kustomize("monitoring")
    assert one(objects, "PrometheusRule")["spec"] == yaml.safe_load(shipped_rules())
    assert {Path(name).stem: json.loads(text) for name, text in one(objects, "ConfigMap")["data"].items()} == DASHBOARDS


@pytest.mark.parametrize(("folder", "kind"), [("daemon", "StatefulSet"), ("sidecar", "Deployment")])
def test_a_pod_is_monitored_and_its_config_runs_with_its_mounts(tmp_path, folder, kind):
    objects, monitor = kustomize(folder), one(kustomize("monitoring"), "PodMonitor")["spec"]
    pod = one(objects, kind)["spec"]["template"]
    (container,) = pod["spec"].get("initContainers", pod["spec"]["containers"])
    assert container["image"] == f"aucwatch:{version('aucwatch')}"
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert container["ports"] == [{"name": monitor["podMetricsEndpoints"][0]["port"], "containerPort": 9282}]

    config_file, mounted = Path(container["args"][-1]), {Path(each["mountPath"]) for each in container["volumeMounts"]}
    config = yaml.safe_load(one(objects, "ConfigMap")["data"][config_file.name])
    assert {config_file.parent, Path(config["state_dir"]), Path(config["auth"]["token_file"]).parent} <= mounted

    (tmp_path / "token").write_text("a-token-for-this-test")
    with DaemonProcess(tmp_path, config | {"state_dir": "state", "auth": {"token_file": "token"}}) as daemon:
        for probe in (value for key, value in container.items() if key.endswith("Probe")):
            assert daemon.get(probe["httpGet"]["path"]).status == 200
        logger = one(kustomize("kserve"), "InferenceService")["spec"]["predictor"]["logger"]
        path = logger["url"].removeprefix("http://aucwatch:9282").replace("TOKEN", "a-token-for-this-test")
        headers = {"Ce-Inferenceservicename": "fraud", "Ce-Metadata": json.dumps({logger["metadataHeaders"][0]: ["a"]})}
        daemon.post(b'{"predictions": [[0.2, 0.8]]}', path, headers)
        assert daemon.metric("pending_predictions", model="fraud", version="1") == 1


@pytest.mark.parametrize(("folder", "key"), [("sidecar", "history_bytes"), ("forwarder", "spool_bytes")])
def test_a_sidecar_is_bounded_well_within_its_volume(folder, key):
    objects = kustomize(folder)
    volumes = {each["name"]: each for each in one(objects, "Deployment")["spec"]["template"]["spec"]["volumes"]}
    bound = re.search(rf"{key}: (\w+)", one(objects, "ConfigMap")["data"]["aucwatch.yaml"])[1]
    assert 2 * parse_size(bound) <= parse_size(volumes["aucwatch-state"]["emptyDir"]["sizeLimit"] + "B")


def test_the_forwarding_sidecar_passes_scores_to_the_shared_daemon(tmp_path):
    def config_of(folder):
        (mounted,) = one(kustomize(folder), "ConfigMap")["data"].values()
        return mounted.replace("/run/secrets/aucwatch", str(tmp_path)).replace("/var/lib/aucwatch", "state")

    (tmp_path / "token").write_text("a-token-for-this-test")
    service = one(kustomize("daemon"), "Service")
    url = f"http://{service['metadata']['name']}:{service['spec']['ports'][0]['port']}"
    assert yaml.safe_load(config_of("forwarder"))["forward"]["url"] == url
    with (
        DaemonProcess(tmp_path / "shared", yaml.safe_load(config_of("daemon"))) as shared,
        DaemonProcess(tmp_path / "sidecar", yaml.safe_load(config_of("forwarder").replace(url, shared.url))) as sidecar,
    ):
        score = {"model": "fraud", "id": "a", "score": 0.5}
        assert sidecar.post([score], headers={"Authorization": "Bearer a-token-for-this-test"}).status < 300
        eventually(lambda: shared.metric("pending_predictions", model="fraud") == 1, seconds=20)


def test_the_systemd_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / "aucwatch.service"
    unit.write_text((DEPLOY / "systemd" / unit.name).read_text().replace("/opt/aucwatch", sys.prefix))
    assert run(program("systemd-analyze"), "verify", unit) == ""
    # The threshold is in tenths of an exposure from 0 to 10.
    run(program("systemd-analyze"), "security", "--offline=true", "--threshold=15", unit)
