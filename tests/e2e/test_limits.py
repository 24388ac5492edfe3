"""The cases of tests/strain/limits.py, with the costly limits made small. Their times are not judged here."""

import pytest

from tests.strain import limits
from tests.strain.rig import Bounds

SMALL = {
    "body_bytes": 3_000_000,
    "line_bytes": 100_000,
    "versions": 10,
    "segments": 10,
    "window_pairs": 5000,
    "ids": 5000,
    "history_bytes": 1_000_000,
}


@pytest.mark.parametrize("key", limits.DEFAULT.__struct_fields__)
def test_a_limit_takes_what_is_within_it_and_refuses_the_rest(key):
    getattr(limits, key)(Bounds(), **({"limit": SMALL[key]} if key in SMALL else {}))
