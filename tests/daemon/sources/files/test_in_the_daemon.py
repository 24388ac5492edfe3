import shutil

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.daemon import DaemonProcess, json_lines
from tests.support.outside import eventually


def test_a_rotating_log_counts_once_although_the_daemon_is_killed(tmp_path):
    chance = np.random.default_rng(2)
    labels = chance.integers(2, size=120_000)
    scores = chance.normal(labels)
    events = [{"score": score, "label": label} for score, label in zip(scores.tolist(), labels.tolist(), strict=True)]
    config = {"defaults": {"windows": [len(events)]}, "sources": [{"type": "file", "path": "app.log*"}]}
    log = tmp_path / "app.log"
    with DaemonProcess(tmp_path, config) as daemon:
        for turn in range(2):
            log.write_bytes(json_lines(events[turn * 60_000 : (turn + 1) * 60_000]))
            eventually(lambda turn=turn: daemon.report()["accepted"] > turn * 60_000)
            daemon.kill()
            log.rename(tmp_path / f"app.log.{turn}")
            daemon.start()
        log.write_bytes(b'{"score": "high", "label": 1}\n')
        eventually(lambda: daemon.report()["rejected"])
        assert daemon.report()["accepted"] == len(events)
        assert daemon.window()["auc"] == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)
        eventually(lambda: str(log) in daemon.log)


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_config_state_and_files_can_move_together(tmp_path, move):
    config, pair = {"sources": [{"type": "file", "path": "a.csv"}]}, "0.5,1\n"
    with DaemonProcess(tmp_path / "old", config) as daemon:
        (tmp_path / "old/a.csv").write_text("score,label\n" + pair * 2)
        eventually(lambda: daemon.report()["accepted"])
    move(tmp_path / "old", tmp_path / "new")
    with (tmp_path / "new/a.csv").open("a") as file:
        file.write(pair)
    with DaemonProcess(tmp_path / "new", config) as daemon:
        eventually(lambda: daemon.report()["accepted"] > 2)
        assert daemon.report()["accepted"] == 3
