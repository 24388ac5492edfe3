"""Run the commands that the docs show."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.outside import ROOT, TOOLS


def snippets(page, heading=None, language="sh"):
    """The code blocks of a page, or those between one of its headings and the next."""
    text = (ROOT / "docs" / page).read_text()
    if heading:
        text = re.split(r"^##+ ", text.split(f"## {heading}\n")[1], flags=re.M)[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


@contextmanager
def shell(script, folder, env=None, **options):
    """Runs in `folder` as if in a checkout. Programs there come first. Whatever it leaves running is killed."""
    for name in "deploy", "examples":
        if not (folder / name).exists():
            (folder / name).symlink_to(ROOT / name)
    path = os.pathsep.join(map(str, [folder, Path(sys.executable).parent, TOOLS / "bin", os.environ["PATH"]]))
    env = (env or os.environ) | {"PATH": path}
    command = ["bash", "-euo", "pipefail", "-c", script]
    with subprocess.Popen(command, cwd=folder, env=env, text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
