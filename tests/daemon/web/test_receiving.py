import tempfile
from pathlib import Path

import pytest

from aucwatch.web import bodies
from tests.support.daemon import ClockedDaemon, json_lines

FULL = Path("/dev/full")


@pytest.mark.skipif(not FULL.exists(), reason="needs /dev/full")
def test_a_body_that_a_full_disk_left_in_its_buffer_is_refused_and_can_come_again(tmp_path, monkeypatch, caplog):
    body = json_lines([{"score": 0.9, "label": 1}]) * 10_000
    monkeypatch.setattr(bodies, "_BUDGET", 0)
    with ClockedDaemon(tmp_path, {}) as daemon:
        with monkeypatch.context() as full:
            full.setattr(tempfile, "TemporaryFile", lambda **_: FULL.open("w+b", 2 * len(body)))
            reply = daemon.post(body)
        assert reply.status == 503
        assert "No space left on device" in reply.json["error"]
        assert reply.json["error"] in caplog.text
        assert daemon.post(body).json["accepted"] == 10_000
