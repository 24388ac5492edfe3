"""The getting-started page, run as written but for its ports. Installing is tested in test_install.py."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.outside import ROOT, free_port, program


def test_every_command_after_the_install_works(tmp_path):
    program("curl")
    path = [Path(sys.executable).parent, Path(program("prometheus")).parent, os.environ["PATH"]]
    _install, *blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/getting-started.md").read_text(), re.S)
    port = free_port()
    script = "".join(blocks).replace(":9282", f":{port}").replace(":9090", f":{free_port()}")
    script = script.replace("aucwatch run", f"aucwatch run --listen 127.0.0.1:{port}")
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    with subprocess.Popen(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": os.pathsep.join(map(str, path))},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            assert shell.wait(120) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        output = shell.stdout.read()
    assert re.findall(r'^aucwatch_auc\{model="fraud",segment="".*\} (.*)', output, re.M) == ["0.75", "0.75"]
    assert re.search(r'"__name__":"aucwatch_gini".*"0\.5"', output)
