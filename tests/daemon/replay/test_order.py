"""Replay reaches what the daemon would have, however its input is ordered and cut."""

import math
from itertools import groupby

import numpy as np
import pandas
import pytest
from sklearn.metrics import roc_auc_score

import aucwatch
from aucwatch.commit.watermark import Progress
from aucwatch.history import history
from aucwatch.history.table import Part
from aucwatch.monitor import playback
from aucwatch.replay import player
from tests.support.daemon import START, ClockedDaemon

WAIT = 20


@pytest.fixture
def tiny_slabs(monkeypatch):
    monkeypatch.setattr(playback, "_SLAB", 100)
    monkeypatch.setattr(player, "AT_ONCE", 70)


def late_labels():
    """Many events share a time, and some labels come at the last instant of their wait, too late or never."""
    random, scores, labels = np.random.default_rng(0), [], []
    for number in range(400):
        time, label = START + int(random.integers(60)), int(random.random() < 0.4)
        score = round(random.normal(label), 1)
        scores.append({"id": number, "score": score, "time": time, "shop": f"s{number % 2}"})
        if random.random() < 0.85:
            labels.append({"id": number, "label": label, "time": time + int(random.integers(WAIT + 4))})
    return scores, labels


@pytest.mark.parametrize(
    "rules", [{}, {"release": "on_maturity"}, {"release": "on_maturity", "missing": "negative"}], ids=str
)
@pytest.mark.usefixtures("tiny_slabs")
def test_late_labels_give_the_daemons_result_and_scikit_learns(command, rules):
    scores, labels = late_labels()
    config = {"defaults": {"windows": [50, 1000, "30s"], "segments": ["shop"], "labels": {"wait": f"{WAIT}s"} | rules}}
    config["defaults"]["labels"]["grace"] = "0s"
    files, end = (command.file("s.jsonl", scores), command.file("l.jsonl", labels)), START + 70
    flags = "-c", command.file("c.yaml", config), "--until", end
    report = command.report(*files, *flags)
    assert command.report(*reversed(files), *flags) == report

    with ClockedDaemon(command.folder / "daemon", config, in_memory=True) as daemon:
        in_order = sorted((event for event in scores + labels if event["time"] <= end), key=lambda e: e["time"])
        for time, events in groupby(in_order, lambda event: event["time"]):
            # A source's backlog keeps the waits that end at this instant open until its events are in.
            daemon.daemon.writer.report_progress("test", Progress(time - 0.5))
            daemon.advance(time - daemon.now)
            daemon.post(list(events))
        daemon.daemon.writer.report_progress("test", Progress(math.inf))
        daemon.advance(end - daemon.now)
        live = daemon.report() | daemon.get("/v1/cohorts").json
        assert live | {name: report[name] for name in ("now", "after_until", "verdicts")} == report | {"warnings": []}
    assert [warning.partition(".")[0] for warning in report["warnings"]] == [
        f"Not applied: {report['late']} late labels"
    ]
    assert report["after_until"] == len(scores + labels) - len(in_order) > 0

    known = {e["id"]: e["label"] for e in labels if e["time"] <= min(scores[e["id"]]["time"] + WAIT, end)}
    due = [event for event in scores if not rules or event["time"] + WAIT <= end]
    released = [event for event in due if event["id"] in known or "missing" in rules]
    auc = roc_auc_score([known.get(event["id"], 0) for event in released], [event["score"] for event in released])
    window = report["windows"][1]
    assert (window["positives"] + window["negatives"], window["auc"]) == (len(released), pytest.approx(auc, abs=1e-12))
    assert report["pending_predictions"] > 0


@pytest.mark.parametrize("timed", [(), ("score",), ("label",)], ids=str)
def test_files_without_times_join_in_either_order(command, timed):
    scores, labels = late_labels()
    for event in scores + labels:
        if not event.keys() & timed:
            del event["time"]
    files = command.file("s.jsonl", scores), command.file("l.jsonl", labels)
    report = command.report(*files, "--window", 100, "--window", "all")
    assert command.report(*reversed(files), "--window", 100, "--window", "all") == report
    auc = roc_auc_score([event["label"] for event in labels], [scores[event["id"]]["score"] for event in labels])
    assert report["windows"][1]["auc"] == pytest.approx(auc, abs=1e-12)
    assert report["pending_predictions"] == len(scores) - len(labels)


def test_equal_times_do_not_depend_on_the_order_of_files(command):
    a = command.file("a.csv", "score,label,time\n1,1,2026-01-01\n0,0,2026-01-01\n")
    b = command.file("b.csv", "score,label,time\n0,1,2026-01-01\n1,0,2026-01-01\n")
    assert [command.report(*files, "--window", 2)["windows"][0]["auc"] for files in ((a, b), (b, a))] == [0, 0]


def test_pairs_without_times_keep_the_order_of_their_files(command):
    a, b = command.file("a.csv", "score,label\n1,1\n0,0\n"), command.file("b.csv", "score,label\n0,1\n1,0\n")
    assert [command.report(*files, "--window", 2)["windows"][0]["auc"] for files in ((a, b), (b, a))] == [0, 1]


def test_a_segment_retires_in_a_gap_as_it_does_in_the_daemon(command):
    pairs = command.file("a.csv", "score,label,time,shop\n1,1,2026-01-01,x\n0,0,2026-06-01,x\n")
    whole, segment = command.report(pairs, "--window", 10, "--segment", "shop")["windows"]
    assert (whole["positives"], segment["positives"], segment["negatives"]) == (1, 0, 1)


@pytest.mark.parametrize("distinct_times", [1, 7, 10_000])
@pytest.mark.usefixtures("tiny_slabs")
def test_shuffled_rows_are_played_by_time_then_by_file_and_line(command, distinct_times):
    random, count = np.random.default_rng(distinct_times), 900
    times, labels = START + random.integers(distinct_times, size=count), random.integers(2, size=count)
    scores = random.normal(labels)
    rows = [{"score": s, "label": int(n), "time": int(t)} for s, n, t in zip(scores, labels, times, strict=True)]
    files = [command.file(f"{n}.jsonl", rows[300 * n : 300 * n + 300]) for n in (2, 0, 1)]
    windows = command.report(*files, "--window", 50, "--window", 400)["windows"]
    for window, size in zip(windows, (50, 400), strict=True):
        last = times.argsort(kind="stable")[-size:]
        assert window["auc"] == pytest.approx(roc_auc_score(labels[last], scores[last]), abs=1e-12)


@pytest.mark.usefixtures("tiny_slabs")
def test_the_order_of_rows_with_distinct_times_changes_nothing(command):
    """Some ids are used twice, and some labels are replaced or corrected."""
    random, events = np.random.default_rng(0), []
    for number in range(300):
        id, time = number % 250, START + number * 3600.0
        events.append({"id": id, "score": random.random(), "time": time})
        for _ in range(random.choice(3, p=[0.1, 0.7, 0.2])):
            label = {"label": int(random.integers(2)), "replace": bool(random.random() < 0.1)}
            events.append({"id": id, "time": time + random.uniform(1, 20_000)} | label)
    config = command.file("c.yaml", {"defaults": {"windows": [50, 1000, "3d"], "labels": {"wait": "1d"}}})
    in_order = sorted(events, key=lambda event: event["time"])
    orders = in_order, in_order[::-1], [events[row] for row in random.permutation(len(events))]
    first, *others = (command.report(command.file("a.jsonl", each), "-c", config)["windows"] for each in orders)
    assert others == [first, first]


def test_features_are_judged_alike_whatever_the_order_of_the_rows(tmp_path):
    random, count = np.random.default_rng(0), 30_000
    labels, amount = random.random(count) < 0.3, random.normal(size=count)
    amount[-5000:] = 0
    table = pandas.DataFrame({"score": random.normal(labels), "label": labels, "amount": amount})
    table["time"] = 1_760_000_000 + 60 * np.arange(count)
    (config := tmp_path / "config.yaml").write_text("defaults: {features: [amount], reference: {first: 10000}}")
    forwards, backwards = (aucwatch.replay(rows, config=config).to_dict() for rows in (table, table[::-1]))
    assert [(each["feature"], each["psi"] > 0.25) for each in forwards["features"]] == [("amount", True)]
    assert backwards["features"] == forwards["features"]


def test_a_history_that_spills_to_files_gives_the_same_report(command, monkeypatch):
    scores, labels = late_labels()
    files = command.file("s.jsonl", scores), command.file("l.jsonl", labels)
    report, written, write = command.report(*files), [], Part._write
    monkeypatch.setattr(history, "_UNSPILLED_BYTES", 0)
    monkeypatch.setattr(history, "_SPILLED_AT_ONCE", 0)
    monkeypatch.setattr(Part, "_write", lambda *given, **more: written.append(write(*given, **more)))
    assert command.report(*files) == report
    assert written
