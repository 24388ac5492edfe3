"""Replay reaches what the daemon would have, however its input is ordered and cut."""

import math
from contextlib import closing
from itertools import groupby

import numpy as np
import pytest
from aucwatch.replay.sorting import Sorter
from sklearn.metrics import roc_auc_score

from aucwatch.commit.watermark import Progress
from aucwatch.events import Batch, Texts
from aucwatch.replay.spool import Spool
from tests.support.daemon import START, ClockedDaemon

WAIT = 20


@pytest.fixture
def tiny_runs(monkeypatch):
    for name, value in {"run_rows": 1, "piece_rows": 3, "fan_in": 4}.items():
        monkeypatch.setattr(Sorter, name, value)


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
@pytest.mark.usefixtures("tiny_runs")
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
@pytest.mark.usefixtures("tiny_runs")
def test_the_sorter_agrees_with_a_stable_sort_and_holds_little(distinct_times):
    random, count = np.random.default_rng(distinct_times), 900
    time = random.integers(distinct_times, size=count).astype(float)
    score = np.where(random.random(count) < 0.5, np.nan, 0.5)
    names, nothing = list(map(str, range(count))), Texts.same(None, count)
    events = Batch(np.arange(count), nothing, nothing, nothing, score, time, names, segments={"n": Texts.of(names)})
    with closing(Spool()) as spool:
        sorter = Sorter(spool)
        for start in range(0, count, 30):
            sorter.add(events[start : start + 30])
        batches = list(sorter.sorted())
    expected = [str(row) for row in sorted(range(count), key=lambda row: (time[row], np.isnan(score[row])))]
    assert Batch.concat(batches).id == Batch.concat(batches).segments["n"].cells() == expected
    assert max(map(len, batches)) <= 3 * Sorter.fan_in * Sorter.piece_rows
