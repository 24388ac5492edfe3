"""A daemon for a test to talk to: a real process, or one in this process with a clock that the test moves."""

import asyncio
import json
import queue
import re
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from dataclasses import dataclass
from email.message import Message
from unittest import mock

import psutil
import yaml
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from aucwatch.config.load import load_config
from aucwatch.service.daemon import Daemon
from aucwatch.web.serve import serve
from tests.support.outside import eventually

AUCWATCH = [sys.executable, "-m", "aucwatch"]
START = 1_772_000_000.0
TAKEN_FOR_OUTSIDE = "127.1:0"
"""Binds to loopback, in a spelling that the daemon takes for a name, and so for an address beyond it."""

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        return self.body.decode()


def fetch(url, method="GET", body=None, headers=None, tls=None):
    opener = _direct
    if tls:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    try:
        reply = opener.open(urllib.request.Request(url, body, headers or {}, method=method), timeout=120)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return Reply(reply.status, reply.headers, reply.read())


def settle(recorder):
    """See through every recompute and choice of policy that is due, whatever the model's size. A failure is raised."""
    with mock.patch("aucwatch.commit.recomputes.SMALL", float("inf")):
        if not (recomputes := recorder.recomputes).busy:
            recomputes.advance(hurry=True)
        while job := recomputes._job:
            job.result.result()
            recomputes.advance(hurry=True)


def tick_fully(recorder):
    """End every wait that is due, and see a look and any recompute through. Rows that are only buffered stay so."""
    recorder.tick()
    settle(recorder)
    for queued in recorder.engine.steps._latest.copy():
        queued.result()


def json_lines(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def aucwatch(*arguments, **options):
    """Run a command to its end."""
    return subprocess.run([*AUCWATCH, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options)


class Served:
    """Use as a context manager. The config is a dict; it and the state live in `folder`."""

    url = tls = None

    def __init__(self, folder, config=None):
        self.folder, self.config_file = folder, folder / "aucwatch.yaml"
        self.write_config(config or {})

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def write_config(self, config):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config_file.write_text(yaml.safe_dump(config))

    def request(self, method, path, body=None, headers=None):
        return fetch(self.url + path, method, body, headers, self.tls)

    def get(self, path):
        return self.request("GET", path)

    def post(self, events, path="/v1/events", headers=None):
        """`events` is a body, or dicts to send as JSON Lines."""
        return self.request("POST", path, events if isinstance(events, bytes) else json_lines(events), headers)

    def reload(self, config):
        self.write_config(config)
        return self.request("POST", "/-/reload")

    def report(self, query=""):
        return self.get(f"/v1/report?{query}").json

    def window(self, query=""):
        """The first window of the report: by default, of the first whole stream."""
        return self.report(query)["windows"][0]

    def metric(self, name, **labels):
        """The value of the one series with these labels, or None if there is none."""
        found = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for sample in family.samples
            if sample.name == f"aucwatch_{name}" and labels.items() <= sample.labels.items()
        ]
        assert len(found) <= 1, f"{len(found)} series of {name} match {labels}"
        return found[0] if found else None


class DaemonProcess(Served):
    program = AUCWATCH

    def __init__(self, folder, config=None, flags=(), listen="127.0.0.1:0", command=("run",), **popen):
        super().__init__(folder, config)
        self._arguments = [*command, "--listen", listen, *flags]
        if command == ("run",):
            self._arguments += ["-c", str(self.config_file)]
        self._popen, self._log_file = popen, folder / "daemon.log"

    @property
    def log(self):
        return self._log_file.read_text()

    def start(self):
        with self._log_file.open("w") as log:
            self.process = subprocess.Popen([*self.program, *self._arguments], stdout=log, stderr=log, **self._popen)

        def announced():
            assert self.process.poll() is None, self.log
            return re.search(r"is ready on (https?://\S+?:\d+)", self.log)

        try:
            self.url = eventually(announced)[1]
        except BaseException:
            self.kill()
            raise

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def resident_bytes(self):
        return psutil.Process(self.process.pid).memory_info().rss


class ClockedDaemon(Served):
    """Runs in a thread. Time stands still but for `advance`."""

    def __init__(self, folder, config=None, in_memory=False):
        super().__init__(folder, config)
        self.now, self._in_memory, self._thread = START, in_memory, None

    def start(self):
        self.daemon = Daemon(
            lambda: replace(load_config(self.config_file), listen=("127.0.0.1", 0)), self._in_memory, lambda: self.now
        )
        outcome = queue.SimpleQueue()

        async def main():
            loop, stop = asyncio.get_running_loop(), asyncio.Event()
            self._stop = lambda: loop.call_soon_threadsafe(stop.set)
            try:
                await serve(self.daemon, stop, outcome.put)
            except Exception as error:
                outcome.put(error)

        thread = threading.Thread(target=asyncio.run, args=(main(),))
        thread.start()
        if isinstance(found := outcome.get(timeout=60), Exception):
            thread.join()
            raise found
        self.url, self._thread, self._outcome = found, thread, outcome

    def stop(self):
        if self._thread:
            if self._thread.is_alive():
                self._stop()
            self._thread.join()
            self._thread = None
            if not self._outcome.empty():
                raise self._outcome.get()

    def restart(self, after=0):
        self.stop()
        self.now += after
        self.start()

    def advance(self, seconds):
        self.now += seconds
        self.daemon.writer.call(lambda: tick_fully(self.daemon.recorder)).result()
