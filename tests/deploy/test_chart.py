"""What the Helm chart renders, and that the plain manifests are in step with it."""

import json
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest
import yaml

from aucwatch.config.load import load_config
from tests.deploy.grafana import DASHBOARDS
from tests.deploy.kubernetes import CHART, DEPLOY, helm_template, kustomize, one
from tests.deploy.snippets import snippets
from tests.support.daemon import TAKEN_FOR_OUTSIDE, DaemonProcess
from tests.support.installing import run
from tests.support.outside import ROOT, eventually, program
from tests.support.prometheus import promtool

SECURED, POOL = map(yaml.safe_load, snippets("guides/deploy.md", "Helm", "yaml"))


def text_of(objects):
    (text,) = (each["data"]["aucwatch.yaml"] for each in objects if "aucwatch.yaml" in each.get("data", ()))
    return text


def config_of(objects):
    return yaml.safe_load(text_of(objects))


def test_the_plain_manifests_are_what_the_chart_renders(tmp_path):
    run(program("helm"), "lint", "--strict", CHART)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("aucwatch")
    run(DEPLOY / "generate", tmp_path)
    written = {path.relative_to(tmp_path): path.read_text() for path in tmp_path.rglob("*.yaml")}
    assert Path("prometheus/rules.yaml") in written
    assert written == {path: (DEPLOY / path).read_text() for path in written}, "run deploy/generate"
    assert config_of(helm_template({})) == config_of(kustomize("daemon"))
    assert config_of(helm_template(POOL)) == config_of(kustomize("pool"))


def test_the_prometheus_rule_can_still_be_cut_into_a_rule_file(tmp_path):
    (tmp_path / "rules.yaml").write_text(run("sed", "1,/^spec:/d", DEPLOY / "prometheus/rules.yaml"))
    assert "SUCCESS" in promtool("check", "rules", tmp_path / "rules.yaml")


def test_secrets_reach_the_config_the_probes_and_the_monitor():
    objects = helm_template(SECURED)
    config, pod = config_of(objects), one(objects, "StatefulSet")["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    secrets = {volume["name"]: volume["secret"]["secretName"] for volume in pod["volumes"] if "secret" in volume}
    mounted = {mount["mountPath"]: secrets.get(mount["name"]) for mount in container["volumeMounts"]}
    files = {key: Path(path) for key, path in (config["auth"] | config["tls"]).items()}
    assert {key: (mounted[str(path.parent)], path.name) for key, path in files.items()} == {
        "token_file": ("aucwatch-token", "token"),
        "write_token_file": ("aucwatch-token", "write"),
        "read_token_file": ("aucwatch-token", "read"),
        "cert_file": ("aucwatch-tls", "tls.crt"),
        "key_file": ("aucwatch-tls", "tls.key"),
    }
    assert container["readinessProbe"]["httpGet"]["scheme"] == "HTTPS"
    endpoints = {each["port"]: each for each in one(objects, "PodMonitor")["spec"]["podMetricsEndpoints"]}
    scraped = endpoints[container["ports"][0]["name"]]
    assert (scraped["scheme"], scraped["tlsConfig"]["serverName"]) == ("https", "aucwatch.ml.svc")
    assert scraped["authorization"]["credentials"] == {"name": "aucwatch-token", "key": "read"}
    assert "scheme" not in endpoints["aucwatch"]


def test_the_daemon_knows_every_setting_that_the_chart_writes():
    config = config_of(helm_template(SECURED | {"tls": {"secret": "tls", "clientCertificates": True}}))
    assert "client_ca_file" in config["tls"]
    jsonschema.validate(config, json.loads((ROOT / "config/schema.json").read_text()))


def test_a_new_config_restarts_the_pod():
    before, after = (one(helm_template({"config": config}), "StatefulSet") for config in (None, SECURED["config"]))
    assert before["spec"]["template"] != after["spec"]["template"]


def test_monitoring_has_the_dashboards_and_rules_that_link_to_the_given_urls(tmp_path):
    objects = helm_template(SECURED)
    (dashboards,) = (each["data"] for each in objects if "grafana_dashboard" in each["metadata"].get("labels", ()))
    assert {Path(name).stem: json.loads(text) for name, text in dashboards.items()} == DASHBOARDS
    text = yaml.safe_dump(one(objects, "PrometheusRule")["spec"])
    assert "$externalLabels" not in text
    assert all(SECURED["monitoring"][key] in text for key in ("statusUrl", "runbookUrl"))
    (tmp_path / "rules.yaml").write_text(text)
    assert "SUCCESS" in promtool("check", "rules", tmp_path / "rules.yaml")


def test_the_pool_starts_with_its_arguments_and_gets_into_a_sidecar(tmp_path):
    def moved(text):
        return text.replace("/run/secrets/aucwatch", str(tmp_path)).replace("/etc/aucwatch", str(tmp_path / "pool"))

    (tmp_path / "token").write_text("a-token-for-this-test")
    sidecar = yaml.safe_load(moved(text_of(kustomize("sidecar")))) | {"state_dir": "state"}
    with DaemonProcess(tmp_path / "replica", sidecar) as replica:
        objects = helm_template(POOL | {"pool": POOL["pool"] | {"targets": [replica.url]}})
        (container,) = one(objects, "Deployment")["spec"]["template"]["spec"]["containers"]
        assert f"0.0.0.0:{container['ports'][0]['containerPort']}" in container["args"]
        command = [moved(argument).replace("0.0.0.0:9382", "127.0.0.1:0") for argument in container["args"]]
        config = yaml.safe_load(moved(text_of(objects)))
        with DaemonProcess(tmp_path / "pool", config, listen=TAKEN_FOR_OUTSIDE, command=command) as pool:
            eventually(lambda: pool.get(container["readinessProbe"]["httpGet"]["path"]).status == 200)
            assert pool.get(container["livenessProbe"]["httpGet"]["path"]).status == 200
            assert (pool.metric("pool_replicas_up"), pool.metric("pool_replicas_expected")) == (1, 2)


@pytest.mark.parametrize("limits", ["", "limits: {ids: 7}\n", "limits:  # mine\n\n    # Few.\n    ids: 7\n"])
def test_a_config_in_one_string_keeps_its_spelling_and_gets_a_bound(tmp_path, limits):
    text = limits + "fields: {label: y}\nmodels:\n  fraud: {champion: 1.10}\n"
    objects = helm_template({"config": text, "storage": {"size": "1.5Gi"}, "tokens": {"secret": ""}})
    (file := tmp_path / "aucwatch.yaml").write_text(text_of(objects))
    config = load_config(file)
    assert (config.mapping.fields["label"], config.settings.of("fraud").champion) == ("y", "1.10")
    assert (config.settings.limits.history_bytes, config.settings.limits.ids == 7) == (768 * 2**20, bool(limits))


def test_a_config_as_a_map_keeps_its_flags_and_its_own_bound():
    config = {"defaults": {"weighted": True, "threshold": 0.5, "champion": 7}, "limits": {"history_bytes": "9GiB"}}
    assert config.items() <= config_of(helm_template({"config": config})).items()


def test_the_pod_takes_labels_annotations_and_more_of_a_security_context():
    values = {"podLabels": {"azure.workload.identity/use": True}, "podAnnotations": {"team": "a: b"}}
    values["pod"] = {"securityContext": {"supplementalGroups": [7]}, "automountServiceAccountToken": True}
    pod = one(helm_template(values), "StatefulSet")["spec"]["template"]
    assert {"azure.workload.identity/use": "true", "aucwatch": "scrape"}.items() <= pod["metadata"]["labels"].items()
    assert pod["metadata"]["annotations"].keys() == {"team", "checksum/config"}
    assert {"fsGroup": 65532, "supplementalGroups": [7]}.items() <= pod["spec"]["securityContext"].items()
    assert pod["spec"]["automountServiceAccountToken"] is True


def test_the_pool_is_given_the_read_token():
    pod = one(helm_template(POOL | {"tokens": {"read": "read"}}), "Deployment")["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    token = Path(container["args"][container["args"].index("--token-file") + 1])
    assert token.name == "read"
    assert {"name": "token", "mountPath": str(token.parent), "readOnly": True} in container["volumeMounts"]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"mode": "sidecar"}, "mode"),
        ({"replica": 2}, "replica"),
        ({"mode": "pool"}, "needs pool.targets"),
        (POOL | {"tls": {"secret": "tls"}}, "for mode daemon"),
        ({"tls": {"clientCertificates": True}}, "needs tls.secret"),
        ({"tokens": {"admin": "", "read": "read"}}, "needs tokens.admin"),
        ({"config": {"listen": "127.0.0.1:1"}}, "config.listen is set by the chart"),
        ({"config": "auth: {open: true}"}, "config.auth is set by the chart"),
        ({"config": "limits: [1"}, "config: "),
        ({"config": {"fields": {"label": True}}}, "config.fields.label: Helm has read a name as true"),
        ({"config": {"models": {"a": {"champion": 1.1}}}}, "config.models.a.champion: .* one string"),
        ({"config": {"defaults": {"segments": ["country", False]}}}, "config.defaults.segments"),
        (POOL | {"tokens": {"secret": ""}}, "config.auth.open"),
        ({"pod": {"volumes": []}}, "pod.volumes is set by the chart"),
        ({"monitoring": {"statusUrl": "aucwatch.example.org"}}, "statusUrl"),
    ],
)
def test_mistaken_values_are_refused(values, complaint):
    with pytest.raises(ValueError, match=complaint):
        helm_template(values)
