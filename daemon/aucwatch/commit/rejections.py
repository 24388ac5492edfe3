"""Tell people about rejected events without flooding them.

A rejection's message may quote the input, so it goes only to the sender and to the private routes. The log gets
`cause_of` its reason.
"""

import math
import re
import threading
from collections.abc import Iterable, Sequence

from msgspec import Struct, msgpack
from msgspec.structs import replace

from aucwatch.commit import Positions
from aucwatch.events import Reason, Rejection
from aucwatch.monitor.notices import Notices

STORED_AT = "history", "rejections"
"""The examples' key among the positions."""

_KEPT_OF_A_REASON = 5
_LOG_EVERY = 10.0
_VALUES = re.compile(r"""'.*?(?:'|\.\.\.)|".*?(?:"|\.\.\.)|[\d.,e+-]*\d""")
_CAUSES: dict[str, str] = {
    Reason.BAD_SYNTAX: "it cannot be read as an event",
    Reason.BAD_SCORE: "the score is no finite number, or does not fit the model",
    Reason.BAD_LABEL: "the label is none that the config knows",
    Reason.BAD_TIME: "a time cannot be read",
    Reason.BAD_WEIGHT: "the weight is no number within the bounds",
    Reason.BAD_TEXT: "the id, the model, the version or a segment cannot be used as text",
    Reason.INCOMPLETE: "it needs two of a score, a label and an id",
    Reason.LINE_TOO_LONG: "it is longer than limits.line_bytes",
    Reason.TEXT_TOO_LONG: "a field is longer than limits.text_bytes",
    Reason.FUTURE_TIME: "its time is further ahead than limits.future",
    Reason.TOO_MANY_VERSIONS: "limits.versions is reached",
    Reason.TOO_MANY_IDS: "there is no room for its id",
    "bad_request": "the body or a parameter cannot be read",
    "body_too_large": "the body is larger than limits.body_bytes",
}


def cause_of(reason: str) -> str:
    """In words that hold nothing of the input."""
    return f"{reason} ({_CAUSES[reason]})" if reason in _CAUSES else reason


class PlacedRejection(Struct):
    time: float
    place: str
    reason: str
    message: str


class Examples:
    """Picks a few different messages of each reason, so that a flood of one hides no other."""

    def __init__(self) -> None:
        self._picked: dict[str, dict[str, str]] = {}
        """By reason, each message with what is left of it without its values."""

    def picks(self, reason: str, message: str) -> bool:
        picked = self._picked.setdefault(reason, {})
        if message in picked or len(picked) >= 2 * _KEPT_OF_A_REASON:
            return False
        wording = _VALUES.sub("", message)
        if len(picked) >= _KEPT_OF_A_REASON and wording in picked.values():
            return False
        picked[message] = wording
        return True


class RejectionLog:
    def __init__(self, notices: Notices) -> None:
        self._notices, self.notice = notices, notices.add
        self.latest: list[PlacedRejection] = []
        """Oldest first; replaced, and never changed."""
        self._logged_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def add(self, place: str, rejections: Sequence[Rejection], now: float) -> None:
        if rejections:
            placed = (PlacedRejection(now, f"{place} {one.line}", one.reason.value, one.message) for one in rejections)
            self._add(_first_examples(placed))

    def add_request(self, place: str, reason: str, message: str, now: float) -> None:
        self._add([PlacedRejection(now, place, reason, message)])

    def packed(self) -> bytes | None:
        return msgpack.encode([_encodable(found) for found in self.latest]) if self.latest else None

    def restore(self, packed: bytes) -> None:
        """Raises `DecodeError`."""
        earlier = msgpack.decode(packed, type=list[PlacedRejection])
        with self._lock:
            self.latest = _last_examples(earlier + self.latest)

    def forget(self) -> Positions:
        """For the deletion of any model, since whose a rejected event was is not known. Commit the result with it."""
        with self._lock:
            self.latest = []
        return {STORED_AT: None}

    def _add(self, new: list[PlacedRejection]) -> None:
        with self._lock:
            self.latest = _last_examples(self.latest + new)
        for found in new:
            if found.time >= self._logged_at.get(found.reason, -math.inf) + _LOG_EVERY:
                self._logged_at[found.reason] = found.time
                # Why writes are refused has nothing to do with the input.
                cause = found.message if found.reason == "writes_refused" else cause_of(found.reason)
                self._notices.warn(f"rejected {found.place}: {cause}; the status page says more")


def _first_examples(rejections: Iterable[PlacedRejection]) -> list[PlacedRejection]:
    examples = Examples()
    return [found for found in rejections if examples.picks(found.reason, found.message)]


def _last_examples(rejections: list[PlacedRejection]) -> list[PlacedRejection]:
    return _first_examples(reversed(rejections))[::-1]


def _encodable(found: PlacedRejection) -> PlacedRejection:
    """A file's name may hold bytes that are no UTF-8."""
    place, message = (text.encode(errors="replace").decode() for text in (found.place, found.message))
    return replace(found, place=place, message=message)
