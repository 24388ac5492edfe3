"""Which version a model's references are learned from, row by row."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from aucwatch.streams.stream import Feed
from aucwatch.streams.version import SUPERSEDED_AFTER


class Term(NamedTuple):
    """A version teaches over a range of a step's rows."""

    version: str
    start: int
    stop: float


class Teaching(Struct):
    """The first version seen teaches, until a pair comes that a sibling scored an hour after the teacher's last score.

    Waiting for that pair lets a superseded teacher go on while its labels, which may lag by weeks, still come first.
    """

    teacher: str | None = None
    last_scored: dict[str, float] = {}

    def terms(self, feeds: Mapping[str, Feed]) -> Iterator[Term]:
        """`feeds` has, for each version in the step, a feed with all of its rows."""
        if self.teacher is None:
            self.teacher = min(feeds, key=lambda version: _first_row(feeds[version]))
        start = 0
        while handover := self._handover(self.teacher, feeds, start):
            yield Term(self.teacher, start, handover[0])
            start, self.teacher = handover
        yield Term(self.teacher, start, math.inf)
        for version, feed in feeds.items():
            latest = float(np.fmax.reduce(feed.score_time, initial=self.last_scored.get(version, -math.inf)))
            self.last_scored[version] = latest

    def forget(self, version: str) -> None:
        self.last_scored.pop(version, None)
        if self.teacher == version:
            self.teacher = None

    def _handover(self, teacher: str, feeds: Mapping[str, Feed], start: int) -> tuple[int, str] | None:
        siblings = {version: feed for version, feed in feeds.items() if version != teacher and len(feed.pairs)}
        if not siblings:
            return None
        own = feeds.get(teacher)
        order, time = (own.score_order, own.score_time) if own else (np.empty(0, np.int64), np.empty(0))
        latest = np.fmax.accumulate(np.concatenate([[self.last_scored.get(teacher, -math.inf)], time]))
        found = []
        for version, feed in siblings.items():
            scored = latest[order.searchsorted(feed.pair_order)]
            later = feed.pairs.prediction_time >= scored + SUPERSEDED_AFTER
            if len(rows := feed.pair_order[later & (feed.pair_order >= start)]):
                found.append((int(rows[0]), version))
        return min(found, default=None)


def _first_row(feed: Feed) -> int:
    return int(min([*feed.score_order[:1], *feed.pair_order[:1]]))
