"""Install aucwatch away from the checkout, without fetching its libraries again."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from tests.support.outside import ROOT

# Optimising the core would take most of these tests' time.
QUICK = os.environ | {"CFLAGS": "-O0 -g0"}


def run(*command, env=QUICK, **options):
    command = list(map(str, command))
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def clean_copy(folder):
    """The checkout's files, without what git ignores."""
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def lend_libraries(venv):
    """Python reads no .pth file in a folder that one names, so the editable aucwatch stays out of sight."""
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(venv)}))
    packages.mkdir(parents=True, exist_ok=True)
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib") + "\n")
