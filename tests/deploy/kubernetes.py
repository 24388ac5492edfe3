"""Render the manifests and the chart, and run a real Kubernetes control plane on loopback. It has no nodes."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

import yaml

from tests.support.installing import run
from tests.support.outside import ROOT, eventually, free_port, program

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/aucwatch"


def one(objects, kind):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found


def kustomize(folder):
    return list(yaml.load_all(run(program("kustomize"), "build", DEPLOY / "kubernetes" / folder), yaml.CSafeLoader))


def helm_template(values):
    """The chart's objects. Values that it refuses raise ValueError."""
    command = [program("helm"), "template", "aucwatch", CHART, "--namespace", "ml", "--values", "-"]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return list(yaml.load_all(done.stdout, yaml.CSafeLoader))


class Cluster:
    """`env` points kubectl and helm at this cluster alone, and keeps their files in its folder."""

    def __init__(self, folder):
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("HELM_", "KUBE"))}
        self.env = inherited | {"KUBECONFIG": str(folder / "kubeconfig"), "HOME": str(folder)}

    def kubectl(self, *arguments, objects=()):
        command = [program("kubectl"), *arguments]
        text = "".join(map(json.dumps, objects))
        return subprocess.run(command, input=text, env=self.env, capture_output=True, text=True)

    def get(self, *arguments):
        """The object, or None."""
        return json.loads(self.kubectl("get", "--output=json", *arguments).stdout or "null")


@contextmanager
def control_plane(folder):
    cluster, token, key, port = Cluster(folder), secrets.token_hex(), folder / "accounts.key", free_port()
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    run(program("openssl"), "ecparam", "-genkey", "-name", "prime256v1", "-noout", "-out", key)
    (folder / "tokens.csv").write_text(f"{token},tester,tester,system:masters\n")
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))

    with ExitStack() as stack:

        def start(name, *flags):
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            process = stack.enter_context(subprocess.Popen([program(name), *flags], stdout=log, stderr=log, cwd=folder))
            stack.callback(process.kill)
            return process

        start(
            "etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        api = start(
            "kube-apiserver",
            f"--etcd-servers={store}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            f"--cert-dir={folder}",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=test",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--disable-admission-plugins=ServiceAccount",
        )

        def ready():
            assert api.poll() is None, (folder / "kube-apiserver.log").read_text()
            return cluster.kubectl("get", "--raw=/readyz").returncode == 0

        eventually(ready)
        start(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig",
            "--controllers=statefulset,garbagecollector",
            "--leader-elect=false",
            "--secure-port=0",
        )
        yield cluster
