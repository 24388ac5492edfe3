"""`replay` and `send` as processes: pipes, terminals, signals, a real Prometheus and a real daemon."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import numpy as np
import pandas
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.daemon import AUCWATCH, DaemonProcess, aucwatch
from tests.support.prometheus import Prometheus, promtool

PAIRS = "score,label\n0.1,0\n0.4,0\n0.35,1\n0.8,1\n"
HOUR = 3600
MIDNIGHT = 1_735_689_600


def test_prometheus_answers_from_backfilled_history(tmp_path):
    random, count = np.random.default_rng(0), 3000
    table = pandas.DataFrame({"id": range(count), "label": random.integers(2, size=count)})
    table["score"], table["time"] = random.normal(table.label), MIDNIGHT + random.integers(14 * HOUR, size=count)
    table.drop(columns="label").to_csv(tmp_path / "scores.csv", index=False)
    table["time"] += 30
    table.drop(columns="score").to_csv(tmp_path / "labels.csv", index=False)
    flags = "--window", "2h", "--openmetrics", "history.txt", "--metric-label", "job=aucwatch"
    assert aucwatch("replay", "labels.csv", "scores.csv", *flags, cwd=tmp_path).returncode == 0
    promtool("tsdb", "create-blocks-from", "openmetrics", tmp_path / "history.txt", tmp_path / "data")

    with Prometheus(tmp_path, flags=["--storage.tsdb.retention.time=100y"]) as prometheus:
        for now in MIDNIGHT + 3 * HOUR, MIDNIGHT + 13 * HOUR:
            held = table[(table.time > now - 2 * HOUR) & (table.time <= now)]
            auc = pytest.approx(roc_auc_score(held.label, held.score), abs=1e-12)
            # Between two points too: they lie close enough to leave no gap.
            for asked in now, now + 299:
                assert prometheus.value('aucwatch_auc{job="aucwatch",window="2h"}', time=asked) == auc
            delayed = prometheus.value('aucwatch_label_delay_seconds_bucket{le="60.0"}', time=now)
            assert delayed == (table.time <= now).sum()


def test_standard_input_is_replayed_with_no_progress_bar():
    done = aucwatch("replay", "-", "--json", "--window", "all", input=PAIRS)
    assert json.loads(done.stdout)["windows"][0]["auc"] == 0.75
    assert done.stderr == "4 accepted, 0 duplicates, 0 rejected.\n"


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": theirs}
    with subprocess.Popen([*AUCWATCH, "replay", "-", "--csv"], env=environment, **pipes) as process:
        os.close(theirs)
        process.stdin.write(PAIRS.encode())
        process.stdin.close()
        shown = b""
        with suppress(OSError):
            while part := os.read(ours, 4096):
                shown += part
        assert process.stdout.read().startswith(b"model,version,segment,window,")
    os.close(ours)
    assert b"Reading" in shown
    assert b"4 accepted" in shown


@pytest.mark.parametrize(("ending", "status"), [("closed pipe", 1), ("Ctrl-C", 130)])
def test_being_cut_off_leaves_no_traceback(ending, status):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # A shell's background job inherits an ignored Ctrl-C.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*AUCWATCH, "replay", "-"], text=True, **pipes) as process:
        # More than a pipe holds, so the command is at work once this is written.
        process.stdin.write(PAIRS + "0.5,1\n" * 20_000)
        process.stdin.flush()
        if ending == "Ctrl-C":
            process.send_signal(signal.SIGINT)
        process.stdout.close()
        with suppress(BrokenPipeError):
            process.stdin.close()
        assert process.wait() == status
        assert "Traceback" not in process.stderr.read()


def test_send_takes_standard_input_as_new_each_time(tmp_path):
    with DaemonProcess(tmp_path) as daemon:
        for _ in range(2):
            done = aucwatch("send", "-", "--url", daemon.url, input=PAIRS)
            assert (done.stdout, done.stderr) == ("4 accepted, 0 duplicates, 0 rejected.\n", "")
        assert (daemon.window()["positives"], daemon.window()["auc"]) == (4, 0.75)
