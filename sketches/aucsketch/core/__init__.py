"""Order statistics that keep the AUC current: one contract, and two cores that meet it."""

from collections.abc import Callable

from aucsketch.core.contract import Core

__all__ = ["BACKEND", "Core", "new_core"]

new_core: Callable[[], Core]
"""Makes an empty core. Callers look it up here each time, so that a test can put the other core in its place."""

try:
    from aucsketch.core._btree import BTree

    new_core, BACKEND = BTree, "compiled"
except ImportError:
    from aucsketch.core.sorted_lists import SortedLists

    new_core, BACKEND = SortedLists, "python"
