"""Which version a model's references are learned from, row by row."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from aucwatch.monitor.stream import StreamUpdate
from aucwatch.monitor.version import SUPERSEDED_AFTER


class Term(NamedTuple):
    """The references learn from one version over a range of a step's rows."""

    version: str
    start: int
    stop: float


class ReferenceVersion(Struct):
    """It is the first version seen, until a pair comes that another scored an hour after this one's last score.

    Waiting for that pair lets a superseded version go on while its labels, which may lag by weeks, still come first.
    """

    version: str | None = None
    last_scored: dict[str, float] = {}

    def terms(self, updates: Mapping[str, StreamUpdate]) -> Iterator[Term]:
        """`updates` has, for each version in the step, an update with all of its rows."""
        if self.version is None:
            self.version = min(updates, key=lambda version: _first_row(updates[version]))
        start = 0
        while handover := self._handover(self.version, updates, start):
            yield Term(self.version, start, handover[0])
            start, self.version = handover
        yield Term(self.version, start, math.inf)
        for version, update in updates.items():
            latest = float(np.fmax.reduce(update.score_time, initial=self.last_scored.get(version, -math.inf)))
            self.last_scored[version] = latest

    def forget(self, version: str) -> None:
        self.last_scored.pop(version, None)
        if self.version == version:
            self.version = None

    def _handover(self, current: str, updates: Mapping[str, StreamUpdate], start: int) -> tuple[int, str] | None:
        siblings = {version: update for version, update in updates.items() if version != current and len(update.pairs)}
        if not siblings:
            return None
        own = updates.get(current)
        order, time = (own.score_order, own.score_time) if own else (np.empty(0, np.int64), np.empty(0))
        latest = np.fmax.accumulate(np.concatenate([[self.last_scored.get(current, -math.inf)], time]))
        found = []
        for version, update in siblings.items():
            scored = latest[order.searchsorted(update.pair_order)]
            later = update.pairs.prediction_time >= scored + SUPERSEDED_AFTER
            if len(rows := update.pair_order[later & (update.pair_order >= start)]):
                found.append((int(rows[0]), version))
        return min(found, default=None)


def _first_row(update: StreamUpdate) -> int:
    return int(min([*update.score_order[:1], *update.pair_order[:1]]))
