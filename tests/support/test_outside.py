"""Workers start servers side by side, so a port that two of them are given fails tests that are right."""

import socket
import subprocess
import sys
from contextlib import ExitStack

from tests.support.outside import ROOT, free_port


def test_a_free_port_goes_to_no_other_caller_in_any_process():
    ours = {free_port() for _ in range(50)}
    code = "from tests.support.outside import free_port; print(*(free_port() for _ in range(50)))"
    theirs = subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, capture_output=True).stdout.split()
    assert len(ours | set(map(int, theirs))) == 100


def test_the_system_gives_a_free_port_to_nobody_before_its_server_starts():
    ports = {free_port() for _ in range(50)}
    for _ in range(5000):
        with socket.create_server(("127.0.0.1", 0)) as other:
            assert other.getsockname()[1] not in ports
    with ExitStack() as servers:
        for port in ports:
            servers.enter_context(socket.create_server(("127.0.0.1", port)))
