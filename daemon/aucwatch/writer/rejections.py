"""Tell people about rejected events without flooding them."""

import math
from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from aucwatch.engine.notices import Notices
from aucwatch.events import Rejection

_KEPT = 20
_LOG_EVERY = 10.0


class PlacedRejection(Struct):
    time: float
    place: str
    reason: str
    message: str


class RejectionLog:
    def __init__(self, notices: Notices) -> None:
        self._notices, self.notice = notices, notices.add
        self.latest: deque[PlacedRejection] = deque(maxlen=_KEPT)
        self._logged_at: dict[str, float] = {}

    def add(self, place: str, rejections: Sequence[Rejection], now: float) -> None:
        for found in rejections[:_KEPT]:
            self.add_request(f"{place} {found.line}", found.reason.value, found.message, now)

    def add_request(self, place: str, reason: str, message: str, now: float) -> None:
        self.latest.append(PlacedRejection(now, place, reason, message))
        if now >= self._logged_at.get(reason, -math.inf) + _LOG_EVERY:
            self._logged_at[reason] = now
            self._notices.warn(f"rejected {place}: {message}")
