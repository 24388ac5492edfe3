"""Traffic for the HTTP benchmarks, and the clients that send it."""

import asyncio
import http.client
import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import uvloop

from tests.support.daemon import DaemonProcess, fetch
from tests.support.outside import eventually, free_port

REQUEST = 5000
MB = 1e6


def one_window(size=100_000, **defaults):
    return {"defaults": {"windows": [size], **defaults}}


def scored(count, seed):
    """Distinct probabilities with an AUC of 0.85, and 10% positives."""
    rng = np.random.default_rng(seed)
    labels = rng.random(count) < 0.1
    return (1 / (1 + np.exp(2 - rng.normal(1.466 * labels)))).tolist(), labels.astype(int).tolist()


def pair_bodies(count, size=REQUEST, values=10, seed=0):
    """Lines of about 146 bytes, each with its own time, and two fields that can serve as segments."""
    scores, labels = scored(count, seed)
    countries, channels = np.random.default_rng(seed).integers(0, values, (2, count)).tolist()
    minute = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M")
    lines = [
        f'{{"model":"fraud","version":"7","score":{score},"label":{label},"time":"{minute}:{60 * n / count:09.6f}Z",'
        f'"country":"C{country}","channel":"web-{channel}"}}\n'
        for n, (score, label, country, channel) in enumerate(zip(scores, labels, countries, channels, strict=True))
    ]
    return ["".join(lines[start : start + size]).encode() for start in range(0, count, size)]


def id_of(number):
    """36 characters, shaped like a UUID."""
    digits = f"{number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def join_bodies(count, seed=0, only_positives=False, first=0, only_labels=False):
    """Predictions, then their labels in random order. `first` numbers the ids. Ten million of each take 2 GB."""
    scores, labels = map(np.array, scored(count, seed))
    for start in range(0, 0 if only_labels else count, REQUEST):
        rows = enumerate(scores[start : start + REQUEST].tolist(), first + start)
        yield "".join(f'{{"model":"fraud","version":"7","id":"{id_of(n)}","score":{s}}}\n' for n, s in rows).encode()
    order = np.random.default_rng(seed).permutation(np.flatnonzero(labels) if only_positives else count)
    for rows in np.array_split(order, len(order) // REQUEST):
        found = zip((first + rows).tolist(), labels[rows].tolist(), strict=True)
        yield "".join(f'{{"model":"fraud","id":"{id_of(n)}","label":{label}}}\n' for n, label in found).encode()


def rate(url, bodies):
    """Events a second from one client that waits for each answer, up to and including a scrape.

    The bodies are made first. Otherwise the daemon could do its checkpoints, untimed, while the next one is made.
    """
    bodies, accepted = list(bodies), 0
    start = time.perf_counter()
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        for body in bodies:
            connection.request("POST", "/v1/events", body)
            accepted += json.load(connection.getresponse())["accepted"]
    assert b"auc" in fetch(f"{url}/metrics").body
    spent = time.perf_counter() - start
    assert accepted == sum(body.count(b"\n") for body in bodies)
    return accepted / spent


def rate_of_clients(url, bodies, clients):
    """Events a second, up to and including a scrape. Bare sockets leave the processors to the server."""
    head = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    requests = iter([head % len(body) + body for body in bodies])

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        for request in requests:
            writer.write(request)
            answer = (await reader.readuntil(b"}")).lstrip()
            assert answer.startswith(b"HTTP/1.1 200")
            assert b"reason" not in answer
        writer.close()

    async def everyone():
        await asyncio.gather(*(client() for _ in range(clients)))

    start = time.perf_counter()
    uvloop.run(everyone())
    assert b"auc" in fetch(f"{url}/metrics").body
    return len(bodies) * bodies[0].count(b"\n") / (time.perf_counter() - start)


@contextmanager
def daemon(config=None, *flags):
    with tempfile.TemporaryDirectory() as folder, DaemonProcess(Path(folder), config, flags) as process:
        yield process


@contextmanager
def glue():
    port = free_port()
    with subprocess.Popen([sys.executable, str(Path(__file__).with_name("glue.py")), str(port)]) as process:
        try:
            eventually(lambda: fetch(f"http://127.0.0.1:{port}/metrics"))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def peak_megabytes(process):
    """The most that the process has had resident, where the system tells; else what it has now."""
    status = Path(f"/proc/{process.pid}/status")
    if not status.exists():
        return psutil.Process(process.pid).memory_info().rss / MB
    return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / MB
