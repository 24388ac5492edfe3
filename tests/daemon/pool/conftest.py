import asyncio
import socket
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from aucwatch.export.exposition import render
from aucwatch.export.view import EVERYTHING
from aucwatch.pool.targets import parse_targets
from aucwatch.web.pool import Pool
from tests.support.daemon import ClockedDaemon


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def replica(tmp_path, stack):
    """Starts a daemon that has taken the events."""
    started = []

    def start(events=(), limits=None, **defaults):
        config = {"defaults": {"windows": [1000]} | defaults, "limits": limits or {}, "hosts": ["alias", "both"]}
        daemon = stack.enter_context(ClockedDaemon(tmp_path / str(len(started)), config, in_memory=True))
        started.append(daemon)
        if events:
            assert daemon.post(events).json["accepted"] == len(events)
        return daemon

    return start


@pytest.fixture
def closed_port(stack):
    """Holds an address without listening on it, so that connections are refused. Gives the port."""

    def hold(host="127.0.0.1", port=0):
        held = stack.enter_context(socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET))
        held.bind((host, port))
        return held.getsockname()[1]

    return hold


@pytest.fixture
def stand_in(stack):
    """Starts a server that gives one answer, and keeps its requests in `seen`."""

    def start(body, status=200, headers=()):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.seen.append((self.path, self.headers))
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        stack.callback(server.shutdown)
        return server

    return start


class SteppedPool(Pool):
    def look(self):
        """Fetch, and give the report."""
        asyncio.run(self.fetch())
        return self.current().report(EVERYTHING)

    def metrics(self):
        return b"".join(render(self.current().families())).decode()


@pytest.fixture
def pool_of():
    def make(*replicas, timeout=30, **options):
        return SteppedPool(parse_targets([getattr(each, "url", each) for each in replicas]), 15, timeout, **options)

    return make
