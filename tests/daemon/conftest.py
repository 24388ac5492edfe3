import pytest

from tests.support.rig import Rig


@pytest.fixture
def rig_with(tmp_path):
    """Call with a config, or with the keys of its `defaults`."""
    rigs = []

    def make(config=None, **defaults):
        rigs.append(Rig(tmp_path, config or {"defaults": defaults}))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()
