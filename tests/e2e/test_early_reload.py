"""SIGHUP while the daemon is starting."""

import sys

import pytest

from tests.support.daemon import DaemonProcess
from tests.support.outside import eventually

HANG_UP_AT_IMPORT = """
import os, signal, sys
sys.addaudithook(lambda event, about: event == "import" and about[0] == {!r} and os.kill(os.getpid(), signal.SIGHUP))
from aucwatch.commands import main
main()
"""


@pytest.mark.parametrize("module", ["click", "uvloop"])
def test_it_reloads_once_the_daemon_is_ready(tmp_path, module):
    daemon = DaemonProcess(tmp_path, flags=["--in-memory"])
    daemon.program = [sys.executable, "-c", HANG_UP_AT_IMPORT.format(module)]
    with daemon:
        eventually(lambda: "the config was reloaded" in daemon.log)
