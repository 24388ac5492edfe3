"""The real process: killed under load, out of disk, backed up and restored."""

import csv
import http.client
import random
import resource
import threading
import time
from collections import Counter

import pytest
from sklearn.metrics import roc_auc_score

from tests.strain.victim import Victim
from tests.support.daemon import DaemonProcess, Served, aucwatch, json_lines
from tests.support.outside import eventually, free_port, shared_data

KEEP_ALL = {"defaults": {"windows": [10_000_000, "24h"]}}


class Load:
    """Pairs without ids and predictions over HTTP, retried under one key; labels through a followed file."""

    def __init__(self, daemon):
        self.daemon, self.stop = daemon, threading.Event()
        self.pairs = {"bare": [], "joined": []}
        self.acknowledged = Counter()
        self.threads = [threading.Thread(target=self._send, args=(model,)) for model in self.pairs]

    def _send(self, model):
        rng = random.Random(model)
        while not self.stop.is_set():
            first = len(self.pairs[model])
            new = [(rng.random() + 0.3 * (y := rng.randrange(2)), y) for _ in range(rng.choice([1, 30, 1500]))]
            if model == "bare":
                events = [{"model": model, "score": score, "label": label} for score, label in new]
            else:
                events = [{"model": model, "score": score, "id": first + n} for n, (score, _) in enumerate(new)]
                with (self.daemon.folder / "labels.jsonl").open("ab") as labels:
                    labels.write(json_lines({"id": first + n, "label": label} for n, (_, label) in enumerate(new)))
            self.pairs[model] += new
            while not self._post(events, f"{model}-{first}"):
                time.sleep(0.02)
            self.acknowledged[model] += len(new)

    def _post(self, events, key):
        try:
            return self.daemon.post(events, headers={"Idempotency-Key": key}).status == 200
        except (OSError, http.client.HTTPException):
            return False


class ForkedDaemon(Served):
    """Thirty ordinary starts would spend most of their time on imports."""

    def __init__(self, folder, config):
        super().__init__(folder, config)
        self.url = f"http://{(address := f'127.0.0.1:{free_port()}')}"
        victim = self._victim = Victim("daemon", folder, ["run", "--listen", address, "-c", self.config_file])
        self.kill, self.stop = victim.kill, victim.close

    def start(self):
        self._victim.start()
        eventually(lambda: self.get("/-/ready").status == 200)


def test_thirty_kills_under_load_lose_and_double_nothing(tmp_path):
    config = KEEP_ALL | {"sources": [{"type": "file", "path": "labels.jsonl"}]}
    with ForkedDaemon(tmp_path / "daemon", config) as daemon:
        load, rng = Load(daemon), random.Random(0)
        for thread in load.threads:
            thread.start()
        try:
            for _ in range(30):
                time.sleep(rng.uniform(0.02, 0.3))
                if rng.random() < 0.3:
                    # A reload is followed by a checkpoint, so some kills land in one.
                    daemon.request("POST", "/-/reload")
                    time.sleep(rng.uniform(0, 0.03))
                daemon.kill()
                acknowledged = load.acknowledged.copy()
                daemon.start()
                versions = daemon.report("window=none")["versions"]
                stored = Counter({version["model"]: version["predictions"] for version in versions})
                assert stored >= acknowledged
        finally:
            load.stop.set()
            for thread in load.threads:
                thread.join()

        events = len(load.pairs["bare"]) + 2 * len(load.pairs["joined"])
        eventually(lambda: daemon.report()["accepted"] >= events)
        report = daemon.report()
        assert (report["accepted"], report["pending_predictions"], report["pending_labels"]) == (events, 0, 0)
        assert len(report["windows"]) == 4
        for window in report["windows"]:
            scores, labels = zip(*load.pairs[window["model"]], strict=True)
            assert (window["positives"], window["negatives"]) == (sum(labels), len(labels) - sum(labels))
            assert window["auc"] == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)


def test_lending_club_with_shuffled_late_labels_and_a_kill_gives_its_whole_file_auc(tmp_path):
    with shared_data("lending_club.csv").open() as file:
        loans = list(csv.DictReader(file))
    labels = [{"id": loan["id"], "label": loan["label"]} for loan in loans]
    random.Random(1).shuffle(labels)
    with DaemonProcess(tmp_path) as daemon:
        daemon.post([{"id": loan["id"], "score": loan["score"]} for loan in loans])
        daemon.post(labels[:3000])
        daemon.kill()
        daemon.start()
        assert daemon.post(labels).json["duplicates"] == 3000
        assert daemon.metric("auc", window="10000") == pytest.approx(0.742807396485, abs=1e-12)


def predictions(first, count=2000):
    return [{"id": f"{n:036}", "score": n % 97} for n in range(first, first + count)]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit, which is Linux's")
def test_a_full_disk_gives_503_loses_nothing_and_ends_when_there_is_room(tmp_path):
    with DaemonProcess(tmp_path, KEEP_ALL) as daemon:

        def limit_files(size):
            resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        limit_files(1_000_000)
        taken = 0
        while (reply := daemon.post(predictions(taken))).status == 200:
            taken += 2000
        assert (reply.status, reply.headers["Retry-After"]) == (503, "5")
        assert daemon.report()["accepted"] == taken > 0
        assert daemon.get("/-/healthy").status == 200
        assert daemon.metric("refused_requests_total", reason="writes_refused") == 1

        limit_files(resource.RLIM_INFINITY)
        assert daemon.post(predictions(taken)).json["accepted"] == 2000
        assert daemon.metric("accepting_writes") == 1
        limit_files(100_000)
        assert daemon.post(predictions(taken + 2000)).status == 503
        daemon.kill()
        daemon.start()
        daemon.post([{"id": event["id"], "label": 1} for event in predictions(0, taken + 4000)])
        assert daemon.window()["positives"] == taken + 2000


def test_a_backup_of_a_running_daemon_restores_whole(tmp_path):
    config = {"defaults": {"labels": {"release": "on_label"}}}  # What `auto` makes of these labels goes by the clock.
    with DaemonProcess(tmp_path / "live", config) as daemon:
        daemon.post([*predictions(0), {"score": 50, "label": 0}])
        daemon.request("POST", "/-/reload")
        daemon.post([{"id": event["id"], "label": 1} for event in predictions(0, 500)])
        expected = daemon.report()
        backed_up = aucwatch("backup", tmp_path / "copy", "-c", daemon.config_file)
        assert backed_up.returncode == 0, backed_up.stderr
        assert "already" in aucwatch("backup", tmp_path / "copy", "-c", daemon.config_file).stderr
        daemon.post(predictions(5000))
    with DaemonProcess(tmp_path / "restored", config, flags=["--state-dir", str(tmp_path / "copy")]) as restored:
        assert restored.report() == expected
        restored.post([{"id": event["id"], "label": 1} for event in predictions(0)])
        assert restored.window()["positives"] == 2000
