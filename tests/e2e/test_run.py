"""`aucwatch run` and its companions, as a user starts and stops them."""

import signal

import pytest

from tests.support.daemon import DaemonProcess, aucwatch
from tests.support.outside import eventually

PAIRS = [{"score": 0.9, "label": 1}, {"score": 0.1, "label": 0}]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_daemon_cleanly_and_leaves_no_helper_files(tmp_path, stop):
    with DaemonProcess(tmp_path) as daemon:
        daemon.post(PAIRS)
        daemon.process.send_signal(stop)
        assert (daemon.process.wait(30), "Traceback" in daemon.log) == (0, False)
        assert sorted(file.name for file in (tmp_path / "aucwatch-data").iterdir()) == ["history", "state.db"]
        daemon.start()
        assert daemon.window()["auc"] == 1


def test_sighup_reloads_and_in_memory_writes_nothing(tmp_path):
    with DaemonProcess(tmp_path, flags=["--in-memory"]) as daemon:
        daemon.post(PAIRS)
        daemon.write_config({"defaults": {"windows": [7]}})
        daemon.process.send_signal(signal.SIGHUP)
        assert eventually(lambda: daemon.metric("auc", window="7")) == 1
    assert not (tmp_path / "aucwatch-data").exists()


def test_each_failure_to_start_is_one_line(tmp_path):
    (tmp_path / "flipped.yaml").write_text("defaults: {higher_score: negative}")

    def failure(*arguments):
        result = aucwatch("run", *arguments, cwd=tmp_path)
        [line] = result.stderr.splitlines()
        return result.returncode, line

    with DaemonProcess(tmp_path) as daemon:
        daemon.post(PAIRS)
        taken = failure("--in-memory", "--listen", daemon.url.removeprefix("http://"))
        shared = failure("--listen", "127.0.0.1:0")
    for (status, line), expected_status, cause in [
        (taken, 1, "already in use"),
        (shared, 1, "another aucwatch"),
        (failure("-c", "missing.yaml"), 2, "missing.yaml"),
        (failure("--listen", "nonsense"), 2, "nonsense"),
        (failure("--listen", "127.0.0.1:0", "--state-dir", "flipped.yaml"), 1, "state_dir"),
        (failure("--listen", "127.0.0.1:0", "-c", "flipped.yaml"), 2, "higher_score"),
    ]:
        assert status == expected_status
        assert cause in line


def test_check_config_says_it_back_and_version_names_the_core(tmp_path):
    (tmp_path / "a.yaml").write_text("defaults: {windows: [12m]}")
    assert "minutes" in aucwatch("check-config", tmp_path / "a.yaml").stdout
    assert aucwatch("--version").stdout.endswith(" core)\n")
