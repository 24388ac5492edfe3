import msgspec
import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture
def restored():
    return lambda state: msgspec.msgpack.decode(msgspec.msgpack.encode(state), type=type(state))
