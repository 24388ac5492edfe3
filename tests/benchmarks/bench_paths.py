"""Each feature through each interface, on a small and a large input: the peer's processor time over aucwatch's.

`python -m tests.benchmarks.bench_paths ids send large` runs only the rows, columns and sizes that are named.

| Column | Counted for aucwatch | The peer |
|---|---|---|
| http, file, kafka | A synced daemon, up to a scrape | The glue, for as many events over HTTP |
| client | That, and the calls | That, and `json.dumps` |
| send | That, and the whole process | That, and a process in which Polars makes JSON Lines of the files |
| replay | The whole process | A process with Polars and scikit-learn |
| frame, query | The call; the daemon's answer | Those two, already imported, on a frame; on a Parquet file |

The glue joins, segments and weighs nothing: it gets every event as a pair, with the other fields beside it.
"""

import gzip
import json
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from confluent_kafka import Producer
from sklearn.metrics import roc_auc_score

import aucwatch
from aucwatch.client import Client
from tests.benchmarks.bench_files import processor_time
from tests.benchmarks.load import REQUEST, glue, id_of, scored
from tests.benchmarks.result import Result
from tests.support.daemon import DaemonProcess, fetch
from tests.support.kafka import Kafka
from tests.support.outside import eventually

SIZES = {"small": 20_000, "large": 400_000}
COLUMNS = "http", "query", "client", "file", "kafka", "send", "replay", "frame"
OF_FILES = "file", "send", "replay"
ROWS = dict.fromkeys(["pairs", "ids", "segments", "tags", "features", "weights", "classes"], COLUMNS) | {
    "nested": ("http", "kafka", *OF_FILES, "frame"),
    "gzip": ("http", *OF_FILES),
    "parquet": OF_FILES,
    "many": OF_FILES,
}
CLASSES = list("abcde")
AUC = 'roc_auc_score(t["label"], t["score"])'


class Case:
    """Tables of events, the same as files, and the peer's expression for the AUCs of their join, `t`."""

    def __init__(self, row, count, folder):
        random, (scores, labels) = np.random.default_rng(7), scored(count, 7)
        table = pl.DataFrame({"score": scores, "label": labels, "time": time.time() - np.arange(count, 0, -1) / 100})
        self.row, self.folder, self.defaults, self.fields, self.figures = row, folder, {}, {}, f"[{AUC}]"
        self.as_pairs = table
        if row in ("segments", "tags"):
            names = {name: pl.Series(random.integers(0, 10, count)) for name in ("country", "channel")}
            self.as_pairs = table = table.with_columns(**{n: n[:2] + each.cast(str) for n, each in names.items()})
            self.defaults = {row: list(names)}
            parts = 't.partition_by("country") + t.partition_by("channel")'
            self.figures += f" + [{AUC} for t in {parts}]" * (row == "segments")
        elif row == "features":
            names = {f"x{n}": random.normal(size=count).round(4) for n in range(10)}
            self.as_pairs, self.defaults = (table := table.with_columns(**names)), {row: list(names)}
        elif row == "weights":
            self.as_pairs = table = table.with_columns(weight=random.uniform(1, 99, count).round(2))
            self.defaults, self.figures = {"weighted": True}, f'[{AUC[:-1]}, sample_weight=t["weight"])]'
        elif row == "classes":
            truth = random.integers(len(CLASSES), size=count)
            odds = np.exp(random.normal(1.5 * np.eye(len(CLASSES))[truth]))
            names = dict(zip(CLASSES, (odds / odds.sum(axis=1, keepdims=True)).T, strict=True))
            self.as_pairs = table.with_columns(**names).drop(CLASSES[0])
            table = table.drop("score").with_columns(**names, label=pl.Series(CLASSES).gather(truth))
            self.defaults, self.fields = {row: CLASSES}, {"score": CLASSES}
            self.figures = f'[roc_auc_score(t["label"].to_numpy().astype("U1"), t[{CLASSES}], multi_class="ovr")]'
        elif row == "nested":
            table = table.select("time", output=pl.struct("score"), truth=pl.struct("label"))
            self.fields = {"score": "output.score", "label": "truth.label"}
            self.figures = '[roc_auc_score(t["truth"].struct["label"], t["output"].struct["score"])]'
        self.tables = [table]
        if row == "ids":
            self.as_pairs = table = table.with_columns(id=pl.Series(map(id_of, range(count))))
            came = table.drop("score").with_columns(time=pl.col("time") + random.exponential(20, count))
            self.tables = [table.drop("label"), came.sort("time")]
        self.events = sum(map(len, self.tables))
        self.expected = self.peer(self.tables)[0]
        self._write()

    def _write(self):
        kind = {"nested": "ndjson", "parquet": "parquet"}.get(self.row, "csv")
        (self.folder / "in").mkdir()
        for number, part in enumerate(self.tables[0].iter_slices(200) if self.row == "many" else self.tables):
            getattr(part, f"write_{kind}")(path := self.folder / "in" / f"{number:05}")
            if self.row == "gzip":
                path.write_bytes(gzip.compress(path.read_bytes(), 1))
        names = ["in/*"] if self.row == "many" else [f"in/{number:05}" for number in range(len(self.tables))]
        self.reading = f"import polars as pl; tables = [pl.read_{kind}(name) for name in {names}]"
        (self.folder / "config.yaml").write_text(json.dumps(self.config()))

    def config(self, **more):
        return {"defaults": self.defaults, "fields": self.fields, **more}

    def script(self):
        joined = 'tables[0].join(tables[1], on="id")' if self.row == "ids" else "tables[0]"
        return f"t = {joined}; found = {self.figures}"

    def peer(self, tables):
        exec(self.script(), scope := {"tables": tables, "roc_auc_score": roc_auc_score})
        return scope["found"]

    def check(self, auc):
        assert abs(auc - self.expected) < 1e-9, (self.row, auc, self.expected)


def bodies_of(tables):
    return [part.write_ndjson().encode() for table in tables for part in table.iter_slices(REQUEST)]


def spent(work, process=None):
    """Processor seconds of a process, or of this one."""
    clock = time.process_time if process is None else lambda: sum(process.cpu_times()[:2])
    before = clock()
    work()
    return clock() - before


def post(url, bodies, headers=None):
    assert all(fetch(f"{url}/v1/events", "POST", body, headers).status == 200 for body in bodies)


def report_by_client(url, rows):
    with Client(url, flush_timeout=60) as client:
        for row in rows:
            (client.score if "score" in row else client.label)(row.pop("id", None), **row)


def live(case, column, kafka):
    """Seconds of aucwatch, and of what the peer needs beside the glue. After `http`, also those of `query`."""
    folder, config, found = case.folder / column, case.config(), {column: [0.0, 0.0]}
    if column == "file":
        config["sources"] = [{"type": "file", "path": f"{folder}/in/*"}]
    elif column == "kafka":
        kafka.create(**{(topic := case.folder.name): 1})
        producer = Producer(kafka.client(linger_ms=20))
        for body in bodies_of(case.tables):
            for line in body.splitlines():
                producer.produce(topic, line, b"default")
            producer.flush()
        config["sources"] = [{"type": "kafka", "brokers": kafka.address, "topics": [topic], "group": topic}]
    elif column == "client":
        config["fields"] = {}

    def feed():
        if column == "http" and case.row == "gzip":
            post(daemon.url, [gzip.compress(body, 1) for body in bodies_of(case.tables)], {"Content-Encoding": "gzip"})
        elif column == "http":
            post(daemon.url, bodies_of(case.tables))
        elif column == "client":
            listed = [t.select("label", "time", score=pl.concat_list(CLASSES)) for t in case.tables if "a" in t]
            rows = [row for table in listed or case.tables for row in table.to_dicts()]
            dumping = spent(lambda: [json.dumps(row) for row in rows])
            found[column] = [spent(lambda: report_by_client(daemon.url, rows)), dumping]
        elif column == "send":
            ours = "-m", "aucwatch", "send", "in", "--url", daemon.url
            theirs = "-c", f"{case.reading}; [table.write_ndjson() for table in tables]"
            found[column] = [processor_time(case.folder, *each)[0] for each in (ours, theirs)]
        elif column == "file":
            (folder / "in").symlink_to(case.folder / "in")
        deadline = time.monotonic() + 300
        while (report := daemon.report("model=none"))["accepted"] < case.events:
            assert time.monotonic() < deadline, report
            time.sleep(0.2)
        eventually(lambda: b'model="default"' in daemon.get("/metrics").body)  # Kafka's show once it has caught up.

    def ask():
        case.check(daemon.get("/v1/query?model=default").json["rows"][0]["auc"])

    with DaemonProcess(folder, config) as daemon:
        serving = spent(feed, process := psutil.Process(daemon.process.pid))
        found[column][0] += serving
        ask()
        if column == "http" and "query" in ROWS[case.row]:
            paths = [folder / f"{number}.parquet" for number in range(len(case.tables))]
            list(map(pl.DataFrame.write_parquet, case.tables, paths))
            figures, case.figures = case.figures, case.figures.partition(" + ")[0]  # No segment is asked for.
            theirs = spent(lambda: [case.peer(list(map(pl.read_parquet, paths))) for _ in range(5)])
            found["query"], case.figures = [spent(lambda: [ask() for _ in range(5)], process), theirs], figures
    return found


def replay(case):
    arguments = "-m", "aucwatch", "replay", "in", "-c", "config.yaml", "--window", "all", "--json"
    seconds, report = processor_time(case.folder, *arguments)
    case.check(json.loads(report)["windows"][0]["auc"])
    script = f"from sklearn.metrics import roc_auc_score; {case.reading}; {case.script()}"
    return seconds, processor_time(case.folder, "-c", script)[0]


def frame(case):
    def ours():
        case.check(aucwatch.replay(case.tables, config=case.folder / "config.yaml", window="all").windows[0]["auc"])

    return spent(ours), spent(lambda: case.peer(case.tables))


def measure(case, columns, glued, kafka):
    bodies, found = bodies_of([case.as_pairs] * len(case.tables)), {}
    for column in columns:
        if column in ("replay", "frame"):
            found[column] = (replay if column == "replay" else frame)(case)
        elif column not in found:
            found |= live(case, "http" if column == "query" else column, kafka)
    if with_glue := found.keys() - {"replay", "frame", "query"}:
        (process,) = (each for each in psutil.Process().children() if "glue.py" in " ".join(each.cmdline()))
        seconds = spent(lambda: (post(glued, bodies), fetch(f"{glued}/metrics")), process)
        for column in with_glue:
            found[column][1] += seconds
    return {column: found[column][1] / max(found[column][0], 0.01) for column in columns}


def ratios(chosen=()):
    """For each row and size, its ratios by column."""
    assert {*ROWS, *COLUMNS, *SIZES}.issuperset(chosen), f"choose among {[*ROWS, *COLUMNS, *SIZES]}"
    rows, columns, sizes = ([n for n in names if n in chosen] or list(names) for names in (ROWS, COLUMNS, SIZES))
    aucwatch.replay(pl.DataFrame({"score": [0.1, 0.9], "label": [0, 1]}))  # Its imports are not timed.
    with ExitStack() as stack:
        home, glued = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(glue())
        kafka = stack.enter_context(Kafka(home)) if "kafka" in columns else None
        for row in rows:
            for size in sizes if (own := [column for column in columns if column in ROWS[row]]) else ():
                with tempfile.TemporaryDirectory() as folder:
                    yield f"{row}, {size}", measure(Case(row, SIZES[size], Path(folder)), own, glued, kafka)


def run():
    for name, found in ratios():
        each = ", ".join(f"{column} {ratio:.2f}" for column, ratio in found.items())
        yield Result(f"The slowest path against its peer: {name}", min(found.values()), "x", each)


if __name__ == "__main__":
    print("| Input |", " | ".join(COLUMNS), "|\n" + "|---" * (len(COLUMNS) + 1) + "|")
    for name, found in ratios(sys.argv[1:]):
        print(f"| {name} |", " | ".join(f"{found[c]:.2f}" if c in found else "" for c in COLUMNS), "|", flush=True)
