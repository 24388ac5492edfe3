"""State written by each released format opens whole. The fixtures are never written again."""

import json
import lzma
import signal
import subprocess
import sys
import tarfile
from base64 import b64decode
from contextlib import closing

import pytest
import yaml

from aucwatch.codec import decode
from aucwatch.commit.folder import FORMAT
from aucwatch.config.load import load_config
from aucwatch.errors import ConfigError
from aucwatch.monitor.commands import TakeOver
from aucwatch.service.daemon import Daemon
from aucwatch.sources.files.positions import FilePositions
from aucwatch.sources.kafka.partitions import PartitionPosition
from tests.promises.write_state import STATES, carry_on
from tests.support.rig import Rig


def assert_includes(found, expected, path="report"):
    """A later release may add keys, round differently, and expect to arm a signal sooner."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_includes(found[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_includes(*pair, f"{path}[{index}]")
    elif path.endswith((".sequential.ready", ".level.ready")):
        assert found == expected or found < expected, path
    else:
        assert found == (pytest.approx(expected, rel=1e-12, abs=1e-12) if type(expected) is float else expected), path


def unpacked(folder, version):
    """Returns what the release that wrote the state made of it."""
    expected = json.loads(lzma.decompress((STATES / f"format-{version}.json.xz").read_bytes()))
    (state := folder / "aucwatch-data").mkdir()
    if version >= 3:
        with tarfile.open(STATES / f"format-{version}.tar.xz") as archive:
            archive.extractall(state, filter="data")
        return expected
    (state / "state.db").write_bytes(lzma.decompress((STATES / f"format-{version}.db.xz").read_bytes()))
    # Ten labels repeat those that stand, which these releases counted as accepted.
    expected["carried_on"]["accepted"] -= 10
    expected["carried_on"]["duplicates"] += 10
    return expected


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_released_state_opens_and_carries_on(tmp_path, version, saved_again):
    expected = unpacked(tmp_path, version)
    rig = Rig(tmp_path, expected["config"], expected["now"])
    try:
        if saved_again:
            rig.restart(checkpoint=True)
        assert expected["opened"]["drift"]
        assert_includes(rig.report(), expected["opened"])
        if "cohorts" in expected:
            assert_includes(rig.cohorts(), expected["cohorts"])
        assert rig.store.positions("file:scores") == {"a": b"position"}
        assert_includes(carry_on(rig), expected["carried_on"])
    finally:
        rig.close()


@pytest.mark.parametrize("version", [1, 2])
def test_an_upgrade_followed_by_a_reload_gives_the_same_figures_and_pages_nobody(tmp_path, version):
    expected = unpacked(tmp_path, version)
    with closing(Rig(tmp_path, config := expected["config"], expected["now"])) as rig:
        before, cohorts, swaps = rig.report(), rig.cohorts(), rig.recorder.recomputes.swaps
        rig.reload(config | {"defaults": config["defaults"] | {"windows": [*config["defaults"]["windows"], 7]}})
        after = rig.report()
        assert rig.recorder.recomputes.swaps > swaps
        for name in "windows", "models":
            after[name] = [row for row in after[name] if row["window"] != "7"]
        for report in before, after:
            report["references"] = [row for row in report["references"] if row["progress"]]
        for name in "windows", "models", "versions", "references", "drift", "pending_predictions":
            assert_includes(after[name], before[name], name)
        assert_includes(rig.cohorts(), cohorts)


def test_ids_that_are_now_spelled_otherwise_keep_their_pairs(tmp_path, monkeypatch):
    """As an upper-case UUID is."""
    monkeypatch.setattr("aucwatch.commit.migrations.spell_id", str.upper)
    expected = unpacked(tmp_path, 2)
    with closing(Rig(tmp_path, config := expected["config"], expected["now"])) as rig:
        before = rig.counts(model="cards", window="6h")
        rig.send(*({"model": "cards", "id": f"OLD-CARD-{n}", "label": 1, "replace": True} for n in range(200, 220)))
        corrected = rig.counts(model="cards", window="6h")
        assert (corrected[0] > before[0], sum(corrected)) == (True, sum(before))
        rig.reload(config | {"defaults": config["defaults"] | {"windows": ["6h"]}})
        assert rig.counts(model="cards", window="6h") == corrected


@pytest.mark.parametrize("version", [1, 2])
def test_a_start_that_refuses_its_config_leaves_an_older_format_as_it_was(tmp_path, version):
    config = unpacked(tmp_path, version)["config"]
    config["models"]["fraud"]["higher_score"] = "negative"
    (tmp_path / "aucwatch.yaml").write_text(yaml.safe_dump(config))
    before = (state := tmp_path / "aucwatch-data/state.db").read_bytes()
    with pytest.raises(ConfigError, match="higher_score"):
        Daemon(lambda: load_config(tmp_path / "aucwatch.yaml")).start(print)
    assert (list(state.parent.iterdir()), state.read_bytes() == before) == ([state], True)


KILLED_MIGRATION = """
import os, signal, sys
from pathlib import Path
from aucwatch.commit import migrations
from aucwatch.commit.store import Store

def killed(database, folder, migrate=migrations.MIGRATIONS[int(sys.argv[3])], left=[int(sys.argv[2])]):
    def count(_):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)
    database.execute("PRAGMA cache_size = 1")  # So that changed pages reach the disk early.
    database.set_trace_callback(count)
    migrate(database, folder)

migrations.MIGRATIONS[int(sys.argv[3])] = killed
Store.open(Path(sys.argv[1]))
"""


@pytest.mark.parametrize(("version", "statements"), [(1, 40), (2, 60)])
def test_a_migration_that_is_killed_halfway_loses_nothing(tmp_path, version, statements):
    expected = unpacked(tmp_path, version)
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_MIGRATION, tmp_path / "aucwatch-data", str(statements), str(version)]
    )
    assert killed.returncode == -signal.SIGKILL
    with closing(Rig(tmp_path, expected["config"], expected["now"])) as rig:
        assert_includes(rig.report(), expected["opened"])
        assert_includes(carry_on(rig), expected["carried_on"])


def test_what_format_1_kept_for_files_and_in_kafka_is_understood(tmp_path):
    kept = json.loads(lzma.decompress((STATES / "format-1-sources.json.xz").read_bytes()))
    position = FilePositions({"a": kept["file_position"].encode()}).by_key["a"]
    assert (position.path, position.offset, position.finished) == (b"/logs/a\xff.csv", 99, (7, 8, 9))
    assert (position.state.header, position.state.delimiter) == (("score", "label"), ";")
    offset = decode(b64decode(kept["partition_position"]), PartitionPosition)
    assert offset == PartitionPosition("topic-id", 1234, "takeover")

    with closing(Rig(tmp_path, kept["config"])) as rig:
        rig.send({"score": 0.5, "label": 1})
        rig.recorder.execute(TakeOver(rig.recorder.clock(), references={"default": b64decode(kept["state_topic"])}))
        report = rig.report()
    assert report["references"][0]["auc"] == kept["reference_auc"]
    assert report["signals"][0]["firing"].keys() >= {"sequential", "level", "scores"}


def test_what_format_2_kept_of_kafka_is_understood(tmp_path):
    """From a daemon that had read 2,000 pairs and 20 predictions from partition 1 of a real broker."""
    kept = json.loads(lzma.decompress((STATES / "format-2-kafka.json.xz").read_bytes()))
    (tmp_path / "old/aucwatch-data").mkdir(parents=True)
    (tmp_path / "old/aucwatch-data/state.db").write_bytes(b64decode(kept["database"]))
    with closing(Rig(tmp_path / "old", kept["config"], kept["now"])) as rig:
        stored = rig.store.positions("kafka")
        positions = [decode(stored[f"scores/{n}"], PartitionPosition) for n in range(2)]
        assert [(each.offset, each.phase) for each in positions] == [(0, "live"), (2020, "live")]
        assert_includes(rig.report()["windows"][0], kept["window"])
        rig.send(*({"model": "m", "id": f"p{n}", "label": n % 2} for n in range(20)))
        report = rig.report()
        assert (report["pending_predictions"], report["pending_labels"], report["drift"]) == (0, 0, [])

    (tmp_path / "new").mkdir()
    with closing(Rig(tmp_path / "new", kept["config"], kept["now"])) as owner:
        owner.send({"model": "m", "score": 0.5, "label": 1})
        shared = b64decode(kept["state_topic"]['["reference","m"]'])
        owner.recorder.execute(TakeOver(owner.recorder.clock(), references={"m": shared}))
        assert owner.report()["references"][0]["auc"] == kept["reference_auc"]
