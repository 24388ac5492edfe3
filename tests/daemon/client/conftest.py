import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from aucwatch.client import Client, _post


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        daemon = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        daemon.requests.append((self.path, self.headers))
        daemon.open.wait()
        step = daemon.script.pop(0) if daemon.script else None
        if len(body) > daemon.body_bytes:
            step = 413
        if isinstance(step, int):
            return self.answer(step, b"no")
        events = [json.loads(line) for line in body.splitlines()]
        good = [event for event in events if event.get("label") != "stray"]
        if self.headers["Idempotency-Key"] not in daemon.keys:
            daemon.keys.add(self.headers["Idempotency-Key"])
            daemon.events += good
        if step == "lose the answer":
            return None
        errors = [{"line": 1, "reason": "bad_label", "message": "label is stray"}] * (len(events) - len(good))
        receipt = json.dumps({"accepted": len(good), "rejected": len(errors), "errors": errors}).encode()
        return self.answer(200 if good else 400, receipt, missing=5 * (step == "cut the answer"))

    def answer(self, status, body, missing=0):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", "/elsewhere")
        self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write(body[: len(body) - missing])

    def log_message(self, *_):
        pass


class MockDaemon(ThreadingHTTPServer):
    """Keeps what it is sent. `script` says how its next requests go wrong; while `open` is clear, they hang."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.events, self.requests, self.script, self.keys = [], [], [], set()
        self.body_bytes = 2**25
        self.retry_after = "0"
        self.open = threading.Event()
        self.open.set()

    def ids(self):
        return [event["id"] for event in self.events]

    def handle_error(self, *_):
        pass  # Clients hang up on purpose.


@pytest.fixture
def daemon():
    with MockDaemon() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.open.set()
        server.shutdown()


@pytest.fixture
def client(daemon, monkeypatch):
    monkeypatch.setattr(_post, "FIRST_PAUSE", 0.001)
    with Client(daemon.url, flush_timeout=30) as client:
        yield client
