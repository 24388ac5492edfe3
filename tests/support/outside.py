"""What tests need from outside the checkout. Each function skips the test, visibly, when it is missing."""

import atexit
import os
import re
import shutil
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
_PORTS = range(20_000, 30_000)  # Below those that the system picks for connections and for port 0.


def shared(*parts):
    """The one way into ../shared. It lists its callers, if asked, for .ci/without-shared."""
    if readers := os.environ.get("AUCWATCH_SHARED_READERS"):
        with Path(readers).open("a") as file:
            print(re.split(r"[\[ ]", os.environ["PYTEST_CURRENT_TEST"])[0], file=file)
    path = Path(os.environ.get("AUCWATCH_SHARED", ROOT.parent / "shared"), *parts)
    if not path.exists():
        pytest.skip(f"needs {path}")
    return path


def shared_data(name):
    return shared("data", name)


def program(name):
    found = shutil.which(name, path=f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}")
    if found is None:
        pytest.skip(f"needs the program {name}; .ci/run installs it")
    return found


def free_port():
    """A port that stays this process's own, also before its server starts and while that is stopped.

    The claim is the UDP port of the same number, which other workers see and a TCP server does not mind.
    """
    for port in _PORTS:
        with suppress(OSError), ExitStack() as claim, socket.socket() as probe:
            claim.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            atexit.register(claim.pop_all().close)
            return port
    raise AssertionError("no port is free")


def eventually(check, seconds=60):
    """Poll another process until `check` gives something true, and return that. A refused connection is a no."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
        except OSError as error:
            result = error
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.05)
