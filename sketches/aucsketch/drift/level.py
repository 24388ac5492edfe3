"""`level`: a window's AUC is below the reference by more than `min_drop`, beyond doubt."""

import math
from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from aucsketch.drift.change import Change
from aucsketch.drift.reference import Reference
from aucsketch.drift.variance import auc_and_guarded_variance
from aucsketch.table import ScoreTable

MIN_STEP = 100
MIN_PER_CLASS = 30
STANDARD_ERRORS = 3.0
PRECISE = 0.01
"""A window with no larger a standard error is taken at its word."""


class Watched(Protocol):
    def __len__(self) -> int: ...
    @property
    def least_auc(self) -> float: ...
    @property
    def positives(self) -> int: ...
    @property
    def negatives(self) -> int: ...
    @property
    def auc(self) -> float | None: ...
    def table(self) -> ScoreTable: ...


class Level(Struct):
    """Fires while any window is down. Bring the due windows to the pair that `next_check` names, then call `check`."""

    due: dict[str, int] = {}
    down: list[str] = []
    deepest: float = 0.0
    """The largest drop of a window in the latest episode."""

    @property
    def firing(self) -> bool:
        return bool(self.down)

    def next_check(self, seen: int) -> int:
        return max(min(self.due.values(), default=0), seen + 1)

    def is_due(self, window: str, seen: int) -> bool:
        return self.due.get(window, 0) <= seen

    def check(self, seen: int, windows: Mapping[str, Watched], reference: Reference, min_drop: float) -> list[Change]:
        was_firing, fired = self.firing, []
        self.deepest = self.deepest if was_firing else 0.0
        self.due = {name: self.due.get(name, seen) for name in windows}
        self.down = [name for name in self.down if name in windows]
        for name, window in windows.items():
            if not self.is_due(name, seen):
                continue
            size = len(window)
            self.due[name] = seen + max(size // 10, MIN_STEP)
            # A healthy window is nearly always cleared by its bound, which costs far less than its AUC.
            if name not in self.down and _within_doubt(reference.auc - window.least_auc - min_drop, reference):
                continue
            if min(window.positives, window.negatives) < MIN_PER_CLASS or (auc := window.auc) is None:
                continue
            drop = reference.auc - auc
            if name in self.down:
                if drop < min_drop:
                    self.down.remove(name)
            elif _beyond_doubt(drop - min_drop, reference, window):
                self.down.append(name)
                fired.append(Change("fire", seen, max(seen - size + 1, 1), drop))
            if name in self.down:
                self.deepest = max(self.deepest, drop - _luck(auc, window))
        if self.firing == was_firing:
            return []
        return fired[:1] or [Change("clear", seen, None, self.deepest)]


def _luck(auc: float, window: Watched) -> float:
    """What chance could add to the drop of a window that holds few pairs, as a new version's does."""
    return 2 * max(math.sqrt(auc * (1 - auc) / 3 / min(window.positives, window.negatives)) - PRECISE, 0.0)


def _within_doubt(excess: float, reference: Reference) -> bool:
    return excess <= STANDARD_ERRORS * math.sqrt(reference.variance)


def _beyond_doubt(excess: float, reference: Reference, window: Watched) -> bool:
    # The window's variance costs a sweep, so first see whether the reference's alone explains the excess.
    if _within_doubt(excess, reference):
        return False
    pooled = auc_and_guarded_variance(window.table())
    return pooled is not None and excess > STANDARD_ERRORS * math.sqrt(reference.variance + pooled[1])
