"""No container engine is needed: the Dockerfile's own commands run in a scratch folder."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.daemon import fetch
from tests.support.installing import QUICK, clean_copy, lend_libraries, run
from tests.support.outside import ROOT, eventually, free_port, program

DOCKERFILE = ROOT / "deploy/Dockerfile"


def test_hadolint_finds_nothing():
    assert run(program("hadolint"), "--failure-threshold", "style", DOCKERFILE) == ""


def test_the_image_installs_starts_and_checks_its_health(tmp_path):
    address, venv, state = f"127.0.0.1:{free_port()}", tmp_path / "opt", tmp_path / "state"
    text = DOCKERFILE.read_text().replace("\\\n", "").replace("/opt/aucwatch", str(venv))
    text = re.sub(r"[\d.]+:9282", address, text.replace("/var/lib/aucwatch", str(state)))

    def instruction(name):
        return re.search(rf"^{name} (.+)", text, re.M)[1]

    kept = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M)
    checkout, context = clean_copy(tmp_path / "checkout"), tmp_path / "context"
    context.mkdir()
    for name in kept:
        shutil.move(checkout / name, context)
    lend_libraries(venv)
    env = QUICK | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    run("sh", "-c", instruction("RUN"), cwd=context, env=env)
    extensions = list(venv.glob("lib/*/site-packages/auc*/**/*.so"))
    assert len(extensions) == len(list(ROOT.glob("*/auc*/**/*.pyx")))
    for extension in extensions:
        hidden = extension.rename(tmp_path / "hidden")
        check = subprocess.run(instruction("RUN").rpartition("&&")[2], shell=True, cwd=context, capture_output=True)
        assert extension.name.partition(".")[0] in check.stderr.decode()
        hidden.rename(extension)
    shutil.rmtree(context)

    env = {"PATH": str(venv / "bin")}
    health = json.loads(instruction("HEALTHCHECK").partition("CMD")[2])
    assert subprocess.run(health, env=env, capture_output=True).returncode == 1
    (state / "lost+found").mkdir(parents=True)  # As on a new volume.
    start = json.loads(instruction("ENTRYPOINT")) + json.loads(instruction("CMD"))
    with subprocess.Popen(start, env=env, cwd=state) as daemon:
        try:
            eventually(lambda: fetch(f"http://{address}/-/ready").status == 200)
            run(*health, env=env)
            assert 'backend="compiled"' in fetch(f"http://{address}/metrics").text
        finally:
            daemon.terminate()
    assert daemon.returncode == 0
