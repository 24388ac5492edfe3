"""These tests share a real broker, and each has topics and a group of its own."""

from contextlib import ExitStack

import pytest

from tests.support.daemon import DaemonProcess
from tests.support.kafka import Kafka


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def start(tmp_path):
    """Starts a daemon, which is killed after the test."""
    with ExitStack() as stack:

        def start(name, config, **arguments):
            daemon = DaemonProcess(tmp_path / name, config, **arguments)
            daemon.start()
            stack.callback(lambda: print(name, daemon.log[-3000:]))
            stack.callback(daemon.kill)
            return daemon

        yield start
