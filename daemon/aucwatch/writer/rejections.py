"""Tell people about rejected events without flooding them."""

import logging
import math
from collections import deque
from collections.abc import Callable, Sequence

from msgspec import Struct

from aucwatch.events import Rejection

log = logging.getLogger(__name__)

_KEPT = 20
_LOG_EVERY = 10.0
_MOST_NOTICES = 1000


class PlacedRejection(Struct):
    time: float
    place: str
    reason: str
    message: str


class RejectionLog:
    def __init__(self, warn: Callable[[str], None] = log.warning) -> None:
        self._warn = warn
        self.latest: deque[PlacedRejection] = deque(maxlen=_KEPT)
        self._logged_at: dict[str, float] = {}
        self._notices: set[str] = set()

    def add(self, place: str, rejections: Sequence[Rejection], now: float) -> None:
        for found in rejections[:_KEPT]:
            self.add_request(f"{place} {found.line}", found.reason.value, found.message, now)

    def add_request(self, place: str, reason: str, message: str, now: float) -> None:
        self.latest.append(PlacedRejection(now, place, reason, message))
        if now >= self._logged_at.get(reason, -math.inf) + _LOG_EVERY:
            self._logged_at[reason] = now
            self._warn(f"rejected {place}: {message}")

    def notice(self, text: str) -> None:
        """Warn once."""
        if text not in self._notices and len(self._notices) < _MOST_NOTICES:
            self._notices.add(text)
            self._warn(text)
