"""State written by each released format opens whole. The fixtures are never written again."""

import json
import lzma

import pytest

from aucwatch.store.folder import FORMAT
from tests.promises.write_state import STATES, carry_on
from tests.support.rig import Rig


def assert_includes(found, expected, path="report"):
    """A later release may add keys, and round differently."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_includes(found[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_includes(*pair, f"{path}[{index}]")
    else:
        assert found == (pytest.approx(expected, rel=1e-12, abs=1e-12) if type(expected) is float else expected), path


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_released_state_opens_and_carries_on(tmp_path, version, saved_again):
    expected = json.loads(lzma.decompress((STATES / f"format-{version}.json.xz").read_bytes()))
    (tmp_path / "aucwatch-data").mkdir()
    (tmp_path / "aucwatch-data/state.db").write_bytes(
        lzma.decompress((STATES / f"format-{version}.db.xz").read_bytes())
    )
    rig = Rig(tmp_path, expected["config"], expected["now"])
    try:
        if saved_again:
            rig.restart(checkpoint=True)
        assert expected["opened"]["drift"]
        assert_includes(rig.report(), expected["opened"])
        assert rig.store.positions("file:scores") == {"a": b"position"}
        assert_includes(carry_on(rig), expected["carried_on"])
    finally:
        rig.close()
