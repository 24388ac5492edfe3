"""`replay` of files as teams keep them, beside Polars and scikit-learn: processor time of whole processes."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars

from tests.benchmarks.load import id_of, scored
from tests.benchmarks.result import Result

ROUNDS = 2
PEER = "import polars as pl; from sklearn.metrics import roc_auc_score as auc; t = {}; print(auc({}))"
BINARY = 't["label"], t["score"]'


def two_files(folder, count=3_000_000):
    """Ninety days of scores, and their labels in the order in which they came."""
    (scores, labels), random = scored(count, 0), np.random.default_rng(1)
    table = polars.DataFrame({"id": map(id_of, range(count)), "score": scores, "label": labels})
    table = table.with_columns(time=1_760_000_000 + np.arange(count) * 90 * 86_400 // count)
    table.drop("label").write_csv(folder / "scores.csv")
    came = table.with_columns(time=polars.col("time") + random.exponential(86_400, count).astype(int))
    came.drop("score").sort("time").write_csv(folder / "labels.csv")
    joined = 'pl.read_csv("scores.csv").join(pl.read_csv("labels.csv"), on="id")'
    return ["scores.csv", "labels.csv"], PEER.format(joined, BINARY)


def class_columns(folder, count=1_000_000, classes="abcdefghij"):
    random = np.random.default_rng(0)
    labels = random.integers(len(classes), size=count)
    scores = np.exp(random.normal(1.5 * np.eye(len(classes))[labels]))
    columns = dict(zip(classes, (scores / scores.sum(axis=1, keepdims=True)).T, strict=True))
    polars.DataFrame(columns | {"label": np.array(list(classes))[labels]}).write_csv(folder / "classes.csv")
    config = {"fields": {"score": list(classes)}, "defaults": {"classes": list(classes)}}
    (folder / "config.yaml").write_text(json.dumps(config))
    figure = 't["label"].to_numpy().astype("U1"), t.drop("label"), multi_class="ovr"'
    return ["classes.csv", "-c", "config.yaml"], PEER.format('pl.read_csv("classes.csv")', figure)


def many_files(folder, kind="csv", count=200_000, files=5000):
    scores, labels = scored(count, 0)
    (folder / "parts").mkdir()
    for number, part in enumerate(polars.DataFrame({"score": scores, "label": labels}).iter_slices(count // files)):
        getattr(part, f"write_{kind}")(folder / "parts" / f"{number}.{kind}")
    return ["parts"], PEER.format(f'pl.read_{kind}("parts/*.{kind}")', BINARY)


def processor_time(folder, *arguments):
    """Seconds, and standard output."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, done.stdout


def run():
    for work, write in [
        ("3,000,000 scores and their labels in two files", two_files),
        ("1,000,000 rows with a column for each of ten classes", class_columns),
        ("200,000 rows in 5,000 CSV files", many_files),
        ("200,000 rows in 5,000 Parquet files", lambda folder: many_files(folder, "parquet")),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            inputs, peer = write(Path(folder))
            ours = "-m", "aucwatch", "replay", *inputs, "--window", "all", "--json"
            rounds = [(processor_time(folder, *ours), processor_time(folder, "-c", peer)) for _ in range(ROUNDS)]
        (seconds, report), (peer_seconds, peer_auc) = map(min, zip(*rounds, strict=True))
        assert abs(json.loads(report)["windows"][0]["auc"] - float(peer_auc)) < 1e-12
        yield Result(f"`replay` of {work}", peer_seconds / seconds, "x", f"{seconds:.2f} s; {peer_seconds:.2f} s", 1)
