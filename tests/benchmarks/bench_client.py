"""What a call to the client costs the serving thread, while its own thread delivers to another process."""

import json
import multiprocessing
import statistics
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np

from aucwatch.client import Client
from tests.benchmarks.result import Result, seconds

CALLS = 50_000
ROUNDS = 7


class Sink(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"rejected":0}')

    def log_message(self, *_):
        pass


def microseconds(call, ids, values, finish):
    def work():
        for id, value in zip(ids, values, strict=True):
            call(id, value)
        finish()

    return statistics.median(seconds(work) for _ in range(ROUNDS)) / CALLS * 1e6


def run():
    ids = [str(uuid.uuid4()) for _ in range(CALLS)]
    scores = np.random.default_rng(0).random((CALLS, 3))
    with HTTPServer(("127.0.0.1", 0), Sink) as server:
        sink = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        sink.start()
    try:
        with Client(f"http://127.0.0.1:{server.server_port}", model="fraud", version="7", flush_timeout=60) as client:

            def score(id, value):
                client.score(id, value, country="DE")

            def dumps(id, value):
                json.dumps({"id": id, "score": value, "model": "fraud", "version": "7", "time": time.time()})

            peer = microseconds(dumps, ids, scores[:, 0].tolist(), lambda: None)
            cases = [
                ("`Client.score`, a float and a segment", score, scores[:, 0].tolist()),
                ("`Client.score`, a numpy scalar", score, list(scores[:, 0])),
                ("`Client.score`, a numpy array of 3 classes", score, list(scores)),
                ("`Client.label`", client.label, [1] * CALLS),
            ]
            for work, call, values in cases:
                cost = microseconds(call, ids, values, client.flush)
                yield Result(work, cost, " µs a call", f"delivery included; {cost / peer:.2f}x `json.dumps`", at_most=5)
            assert client.stats() == (len(cases) * ROUNDS * CALLS, 0, {})
    finally:
        sink.terminate()
        sink.join()
