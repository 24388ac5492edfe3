"""`replay` of a large CSV, beside the two lines of pandas and scikit-learn that it replaces, as whole processes."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas

import aucwatch
from tests.benchmarks.result import Result

ROWS = 5_000_000
FRAME_ROWS = 10_000_000
ROUNDS = 3

PEER = """
import sys, pandas
from sklearn.metrics import roc_auc_score
table = pandas.read_csv(sys.argv[1])
print(roc_auc_score(table["label"], table["score"]))
"""

# A child's peak memory starts at its parent's, so a small process stands between this one and the one measured.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


def write_pairs(path, digits):
    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("score,label\n")
        for _ in range(ROWS // 100_000):
            labels = (random.random(100_000) < 0.2).astype(int)
            scores = 1 / (1 + np.exp(2 - 1.5 * labels - random.standard_normal(len(labels))))
            scores = scores.round(digits) if digits else scores
            file.writelines(f"{score},{label}\n" for score, label in zip(scores.tolist(), labels.tolist(), strict=True))


def measure(*arguments):
    """Seconds, peak megabytes and standard output."""
    start = time.perf_counter()
    command = [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    megabytes = int(done.stderr.split()[-1]) * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, megabytes, done.stdout


def frame_against_parquet():
    random = np.random.default_rng(0)
    labels = random.random(FRAME_ROWS) < 0.2
    frame = pandas.DataFrame({"score": random.normal(1.5 * labels), "label": labels.astype(int), "unread": "text"})

    def timed(source):
        start = time.process_time()
        auc = aucwatch.replay(source, window="all").windows[0]["auc"]
        return time.process_time() - start, auc

    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(path := Path(folder) / "pairs.parquet")
        aucwatch.replay(frame[:1000])  # So that neither pays for the imports.
        (seconds, auc), (file_seconds, file_auc) = timed(frame), timed(path)
    assert auc == file_auc
    work = f"`aucwatch.replay` of {FRAME_ROWS:,} pandas rows, against the same rows as Parquet: CPU time"
    return Result(work, seconds / file_seconds, "x", f"{seconds:.2f} s; {file_seconds:.2f} s", at_most=1)


def run():
    yield frame_against_parquet()
    for scores, digits in ("distinct scores", None), ("scores of 4 decimals", 4):
        with tempfile.TemporaryDirectory() as folder:
            write_pairs(path := Path(folder) / "pairs.csv", digits)
            rounds = [
                (measure("-m", "aucwatch", "replay", path, "--window", "all", "--json"), measure("-c", PEER, path))
                for _ in range(ROUNDS)
            ]
        (seconds, memory, report), (peer_seconds, peer_memory, peer_auc) = map(min, zip(*rounds, strict=True))
        assert abs(json.loads(report)["windows"][0]["auc"] - float(peer_auc)) < 1e-12
        work = f"`replay` of {ROWS:,} CSV rows, {scores}, against pandas and scikit-learn"
        yield Result(f"{work}: speed", peer_seconds / seconds, "x", f"{seconds:.2f} s; {peer_seconds:.2f} s", 2)
        yield Result(
            f"{work}: peak memory", memory / peer_memory, "x", f"{memory:.0f} MB; {peer_memory:.0f} MB", at_most=1
        )
