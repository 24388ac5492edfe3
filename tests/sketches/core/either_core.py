"""A plugin whose fixture runs a test with each core in turn behind every window that the test makes.

PYTEST_DONT_REWRITE: doctest collection may have imported it already.
"""

import pytest

from aucsketch import core
from aucsketch.core.sorted_lists import SortedLists
from tests.sketches.core.oracle import btree


@pytest.fixture(params=["compiled", "python"])
def either_core(request, monkeypatch):
    monkeypatch.setattr(core, "new_core", btree if request.param == "compiled" else SortedLists)
