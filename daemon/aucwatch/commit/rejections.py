"""Tell people about rejected events without flooding them."""

import math
import threading
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from aucwatch.events import Rejection
from aucwatch.monitor.notices import Notices

_KEPT_OF_A_REASON = 5
_LOG_EVERY = 10.0


class PlacedRejection(Struct):
    time: float
    place: str
    reason: str
    message: str


class RejectionLog:
    def __init__(self, notices: Notices) -> None:
        self._notices, self.notice = notices, notices.add
        self.latest: list[PlacedRejection] = []
        """A few of each reason, so that a flood of one hides no other. Oldest first; replaced, and never changed."""
        self._logged_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def add(self, place: str, rejections: Sequence[Rejection], now: float) -> None:
        if rejections:
            placed = (PlacedRejection(now, f"{place} {one.line}", one.reason.value, one.message) for one in rejections)
            self._add(_first_of_each(placed))

    def add_request(self, place: str, reason: str, message: str, now: float) -> None:
        self._add([PlacedRejection(now, place, reason, message)])

    def restore(self, earlier: list[PlacedRejection]) -> None:
        with self._lock:
            self.latest = _last_of_each(earlier + self.latest)

    def _add(self, new: list[PlacedRejection]) -> None:
        with self._lock:
            self.latest = _last_of_each(self.latest + new)
        for found in new:
            if found.time >= self._logged_at.get(found.reason, -math.inf) + _LOG_EVERY:
                self._logged_at[found.reason] = found.time
                self._notices.warn(f"rejected {found.place}: {found.message}")


def _first_of_each(rejections: Iterable[PlacedRejection]) -> list[PlacedRejection]:
    kept, seen = [], Counter[str]()
    for found in rejections:
        seen[found.reason] += 1
        if seen[found.reason] <= _KEPT_OF_A_REASON:
            kept.append(found)
    return kept


def _last_of_each(rejections: list[PlacedRejection]) -> list[PlacedRejection]:
    return _first_of_each(reversed(rejections))[::-1]
