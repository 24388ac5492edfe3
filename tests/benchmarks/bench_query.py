"""A filtered query of ten million rows in a running daemon, against Polars on Parquet with scikit-learn."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from sklearn.metrics import roc_auc_score

from tests.benchmarks.result import Result
from tests.support.daemon import DaemonProcess
from tests.support.questions import arm

ROWS, SPAN = 10_000_000, 3000
CONFIG = {"defaults": {"tags": ["country", "device"], "windows": [10_000], "drift": {"enabled": False}}}
COUNTRIES = ["DE", "FR", "GB", "IT", "ES", "PL", "NL", "SE"]


def traffic(first):
    rng = np.random.default_rng(0)
    pairs, number = arm(rng, ROWS, 0.85, 0.05), np.arange(ROWS)
    columns = {"id": number, "time": first + number * SPAN / ROWS, "score": 1 / (1 + np.exp(-pairs.score))}
    frame = pl.DataFrame(columns | {"label": pairs.label}).with_columns(pl.format("p{}", "id").alias("id"))
    return frame.with_columns(
        country=pl.Series(COUNTRIES).gather(rng.integers(0, 8, ROWS)),
        device=pl.Series(["mobile", "desktop"]).gather(rng.integers(0, 2, ROWS)),
    )


def least_processor_seconds(work, process, rounds=7):
    taken = []
    for _ in range(rounds):
        began = sum(process.cpu_times()[:2])
        work()
        taken.append(sum(process.cpu_times()[:2]) - began)
    return min(taken)


def waits_of_writes(daemon, meanwhile):
    waits = []
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(meanwhile)
        while not running.done():
            began = time.perf_counter()
            assert daemon.post([{"model": "other", "score": 0.5, "label": 1}]).status == 200
            waits.append(1000 * (time.perf_counter() - began))
            time.sleep(0.005)
        running.result()
    return max(waits)


def compare(daemon, path, first):
    for name, since in (("two fields", first), ("two fields and half of the time", first + SPAN // 2)):
        asked = f"/v1/query?model=default&where=country=DE&where=device=mobile&start={since}"

        def ours(asked=asked):
            return daemon.get(asked).json["rows"][0]["auc"]

        def theirs(since=since):
            rows = pl.scan_parquet(path).filter(pl.col("time") >= since, country="DE", device="mobile")
            rows = rows.select("label", "score").collect()
            return roc_auc_score(rows["label"].to_numpy(), rows["score"].to_numpy())

        assert abs(ours() - theirs()) < 1e-12
        own = least_processor_seconds(ours, psutil.Process(daemon.process.pid))
        peer = least_processor_seconds(theirs, psutil.Process())
        detail = f"{own:.2f} s against {peer:.2f} s of processor time"
        yield Result(f"query of 10 million rows by {name}: speed against Polars", peer / own, "x", detail, at_least=2)
    idle, busy = (
        waits_of_writes(daemon, work) for work in (lambda: time.sleep(3), lambda: [ours() for _ in range(20)])
    )
    yield Result("query: longest write meanwhile", busy, " ms", f"{idle:.0f} ms with no query", at_most=100)


def run():
    frame = traffic(first := int(time.time()) - SPAN)
    with tempfile.TemporaryDirectory() as folder, DaemonProcess(Path(folder), CONFIG) as daemon:
        frame.write_parquet(path := Path(folder, "pairs.parquet"))
        for part in frame.iter_slices(200_000):
            assert daemon.post(part.write_csv().encode()).json["accepted"] == len(part)
        del frame
        yield from compare(daemon, path, first)
