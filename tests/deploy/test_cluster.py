"""The manifests, the chart and the docs' commands on a real API server. With no node, no pod ever becomes ready."""

import pytest
import yaml

from tests.deploy.kubernetes import DEPLOY, control_plane, helm_template, kustomize, one
from tests.deploy.snippets import shell, snippets
from tests.support.outside import eventually, program

# Their schemas come with their operators.
CUSTOM_KINDS = {"PodMonitor", "PrometheusRule", "InferenceService"}
CHART_VALUES = [
    {},
    {"tokens": {"secret": ""}, "storage": {"className": "fast"}, "pod": {"nodeSelector": {"disk": "ssd"}}},
    {"tls": {"secret": "tls", "clientCertificates": True}, "volumes": [{"name": "more", "emptyDir": {}}]},
    *map(yaml.safe_load, snippets("guides/deploy.md", "Helm", "yaml")),
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as started:
        yield started


def dry_run(cluster, objects, *flags):
    built_in = [each for each in objects if each["kind"] not in CUSTOM_KINDS]
    done = cluster.kubectl("create", "--dry-run=server", "--validate=strict", "--filename=-", *flags, objects=built_in)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("created (server dry run)") == len(built_in) > 0


def test_the_server_accepts_every_manifest_and_would_refuse_a_mistake(cluster):
    folders = [path.parent for path in DEPLOY.glob("kubernetes/**/kustomization.yaml")]
    dry_run(cluster, [each for folder in folders for each in kustomize(folder)])
    mistaken = one(kustomize("daemon"), "StatefulSet")
    mistaken["spec"]["replica"] = 2
    with pytest.raises(AssertionError, match="unknown field"):
        dry_run(cluster, [mistaken])


def test_the_server_accepts_the_chart_under_the_restricted_pod_security_standard(cluster):
    namespace = {"name": "restricted", "labels": {"pod-security.kubernetes.io/warn": "restricted"}}
    cluster.kubectl(
        "create", "--filename=-", objects=[{"apiVersion": "v1", "kind": "Namespace", "metadata": namespace}]
    )
    objects = [each for values in CHART_VALUES for each in helm_template(values)]
    dry_run(cluster, objects, "--namespace=restricted", "--warnings-as-errors")


def test_helm_installs_as_the_docs_say(cluster, tmp_path):
    program("helm")
    script = snippets("guides/deploy.md", "Helm")[0].replace(" ml", " by-helm")
    with shell(script, tmp_path, cluster.env) as started:
        assert started.wait(60) == 0
    pod = eventually(lambda: cluster.get("--namespace=by-helm", "pod/aucwatch-0"))
    (secret,) = (volume["secret"]["secretName"] for volume in pod["spec"]["volumes"] if "secret" in volume)
    assert cluster.get("--namespace=by-helm", f"secret/{secret}")["data"].keys() == {"token"}


def test_the_upgrade_step_keeps_the_volume_and_replaces_a_pod_that_is_not_ready(cluster, tmp_path):
    def uid(name):
        found = cluster.get("--namespace=ml", name)
        return found and found["metadata"]["uid"]

    older = kustomize("daemon")
    spec = one(older, "StatefulSet")["spec"]
    del spec["podManagementPolicy"]
    cluster.kubectl("create", "namespace", "ml")
    assert cluster.kubectl("apply", "--namespace=ml", "--filename=-", objects=older).returncode == 0
    pod, volume = eventually(lambda: uid("pod/aucwatch-0")), uid("pvc/state-aucwatch-0")

    (overlay,) = snippets("guides/deploy.md", "Kustomize", "yaml")
    (tmp_path / "kustomization.yaml").write_text(
        overlay.replace("path/to/aucwatch/deploy/kubernetes", "shipped/daemon")
    )
    (tmp_path / "shipped").symlink_to(DEPLOY / "kubernetes")
    assert "updates to statefulset spec" in cluster.kubectl("apply", "--kustomize", tmp_path).stderr

    (step,) = snippets("../CHANGELOG.md", "Upgrade a StatefulSet from 0.1")
    with shell(step, tmp_path, cluster.env) as started:
        assert started.wait(60) == 0
    eventually(lambda: uid("pod/aucwatch-0") not in (None, pod))
    assert volume and uid("pvc/state-aucwatch-0") == volume
    image = cluster.get("--namespace=ml", "pod/aucwatch-0")["spec"]["containers"][0]["image"]
    assert image.startswith("registry.example.org/")
