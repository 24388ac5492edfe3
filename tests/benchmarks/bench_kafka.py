"""Pairs a second from one topic of a real broker: the daemon, the glue that it replaces, and a loop that only polls.

Each is a process of its own, and is timed from when it has taken the first tenth of the records, so that neither its
start nor the joining of its group counts.
"""

import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
from confluent_kafka import Consumer, Producer

from tests.benchmarks.result import Result
from tests.support.daemon import DaemonProcess
from tests.support.kafka import Kafka

PAIRS = 2_000_000
ROUNDS = 5
GLUE_BATCH = 5000


def run():
    with tempfile.TemporaryDirectory() as folder, Kafka(Path(folder)) as kafka:
        kafka.create(pairs=4)
        fill(kafka)
        rates = []
        for number in range(ROUNDS):
            peers = [in_a_process(loop, kafka.client(group_id=f"{loop.__name__}{number}")) for loop in (poll, glue)]
            rates.append([*peers, daemon(kafka, Path(folder) / f"daemon{number}")])
    polling, glued, ours = (median(column) for column in zip(*rates, strict=True))
    ratios = [ours / glued for _, glued, ours in rates]
    detail = f"{ours:,.0f} against {glued:,.0f} pairs/s; rounds gave {min(ratios):.2f} to {max(ratios):.2f}"
    yield Result("Kafka: pairs with synced state, against the glue", median(ratios), "x", detail, at_least=1.5)
    yield Result("Kafka: a loop that only polls, against the glue", polling / glued, "x", f"{polling:,.0f} records/s")


def fill(kafka):
    rng = np.random.default_rng(0)
    labels = rng.random(PAIRS) < 0.1
    scores = 1 / (1 + np.exp(-rng.normal(labels * 1.5 - 2)))
    producer = Producer(kafka.client(linger_ms=20))
    for number, (score, label) in enumerate(zip(scores.tolist(), labels.tolist(), strict=True)):
        producer.produce("pairs", f'{{"model":"fraud","version":"7","score":{score},"label":{label:d}}}', b"fraud")
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()


def in_a_process(loop, settings):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(loop, settings).result()


def consume(settings, take):
    # Left alone, librdkafka rests for a second whenever its queue is full, which would flatter the daemon.
    consumer = Consumer(settings | {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 5})
    consumer.subscribe(["pairs"])
    progress = [(0, 0.0)]
    while (done := progress[-1][0]) < PAIRS:
        take(messages := consumer.consume(min(GLUE_BATCH, PAIRS - done), 1))
        progress.append((done + len(messages), time.perf_counter()))
    consumer.close()
    return rate(progress)


def rate(progress):
    (first, began), (last, ended) = next(point for point in progress if point[0] >= PAIRS // 10), progress[-1]
    return (last - first) / (ended - began)


def poll(settings):
    return consume(settings, len)


def glue(settings):
    from prometheus_client import Gauge
    from river.metrics import RollingROCAUC

    window, gauge = RollingROCAUC(window_size=100_000), Gauge("auc", "AUC of the last 100,000 pairs.")

    def take(messages):
        for message in messages:
            event = json.loads(message.value())
            window.update(event["label"], event["score"])
        gauge.set(window.get())

    return consume(settings, take)


def daemon(kafka, folder):
    source = {"type": "kafka", "brokers": kafka.address, "topics": ["pairs"], "group": folder.name}
    with DaemonProcess(folder, {"sources": [source]}) as served:
        progress = [(0, 0.0)]
        while progress[-1][0] < PAIRS:
            time.sleep(0.1)
            progress.append((served.report("model=none")["accepted"], time.perf_counter()))
    return rate(progress)
