"""The files or objects of one source that cannot be read. Each may hold labels, so it holds time back.

After a day it is passed over, or at once if it is archived. But while several fail and none can be read, it is the
source that is down, and time is held back for as long as that lasts.
"""

import logging
import math
from collections.abc import Container, Iterator, Mapping
from enum import Enum, auto

from msgspec import Struct

from aucwatch.codec import decode, encode
from aucwatch.commit import Positions
from aucwatch.config.model import DAY, FieldMapping
from aucwatch.decode import RawBatch
from aucwatch.events import Reason

PATIENCE = DAY

log = logging.getLogger(__name__)


class Fault(Enum):
    ACCESS = auto()
    CONTENT = auto()
    ARCHIVED = auto()


class Trouble(Struct):
    since: float
    caught_up: float
    """How far the source had caught up before."""
    its_own: bool = False
    """The source as a whole has worked since."""
    counted: bool = False
    passed_over: bool = False


class Unreadables:
    def __init__(self, source: str, stored: Mapping[str, bytes]) -> None:
        self._source = source
        self.by_path: dict[str, Trouble] = {path: decode(data, Trouble) for path, data in stored.items()}
        self._causes: dict[str, tuple[str, int]] = {}
        self._read_at = -math.inf
        self.unsaved: Positions = {}

    @staticmethod
    def stored_as(source: str) -> str:
        return f"unreadable:{source}"

    def fail(self, path: str, line: int, fault: Fault, cause: str, now: float, caught_up: float) -> None:
        trouble = self.by_path.get(path) or Trouble(now, caught_up)
        trouble.its_own |= fault != Fault.ACCESS
        trouble.passed_over |= fault == Fault.ARCHIVED
        if cause != self._causes.get(path, ("",))[0]:
            what = "It is passed over meanwhile" if trouble.passed_over else "No wait ends meanwhile, for up to a day"
            # In a file with no header, the columns' names are its first event. The rejection lists them.
            log.warning("cannot read %s: %s. %s", path, cause.partition("; its columns are")[0], what)
        self._causes[path] = cause, line if fault == Fault.CONTENT else 0
        self._put(path, trouble)

    def succeed(self, path: str, now: float) -> float | None:
        """If it had been passed over: when it should have been read."""
        self._read_at = now
        if trouble := self.by_path.get(path):
            log.info("%s can be read now", path)
            self._put(path, None)
        return trouble.since if trouble and trouble.passed_over else None

    def keep_only(self, paths: Container[str]) -> dict[str, float]:
        """Gives those that go and had been passed over, with when they should have been read."""
        gone = {path: trouble for path, trouble in self.by_path.items() if path not in paths}
        for path in gone:
            self._put(path, None)
        return {path: trouble.since for path, trouble in gone.items() if trouble.passed_over}

    def review(self, now: float) -> Iterator[tuple[str, RawBatch]]:
        """Pass over what has had its day. Gives one rejection for each that is, and at once for bad content."""
        holding = {path: trouble for path, trouble in self.by_path.items() if not trouble.passed_over}
        down = sum(not each.its_own and each.since > self._read_at for each in holding.values()) > 1
        for path, trouble in holding.items():
            if not trouble.its_own and trouble.since <= self._read_at:
                trouble.its_own = True
                self._put(path, trouble)
            if now >= trouble.since + PATIENCE and (trouble.its_own or not down):
                log.warning("passing over %s, which could not be read for a day; waits end without it", path)
                trouble.passed_over = True
                self._put(path, trouble)
        for path, (cause, line) in self._causes.items():
            if not (trouble := self.by_path[path]).counted and (line or trouble.passed_over):
                trouble.counted, raw = True, RawBatch(FieldMapping())
                raw.reject(line or 1, Reason.BAD_SYNTAX, f"it cannot be read from here on: {cause}")
                self._put(path, trouble)
                yield path, raw

    @property
    def held_at(self) -> float:
        """How far time may go."""
        return min((each.caught_up for each in self.by_path.values() if not each.passed_over), default=math.inf)

    def _put(self, path: str, trouble: Trouble | None) -> None:
        self.unsaved[self.stored_as(self._source), path] = encode(trouble) if trouble else None
        if trouble:
            self.by_path[path] = trouble
        else:
            del self.by_path[path]
            self._causes.pop(path, None)


def backdate(raw: RawBatch, time: float | None) -> RawBatch:
    """Labels that state no time are dated by when they were due to be read, so that the delay makes none late."""
    if time is not None and not raw.default_times:
        scores = raw.columns.get("score", [None] * len(raw.lines))
        raw.default_times = [time if score is None or score == "" else None for score in scores]
    return raw
