"""The source that follows objects. An object never grows, so it is read from its start, less the lines already done."""

import logging

from msgspec import Struct
from msgspec.structs import replace

from aucwatch.codec import decode, encode
from aucwatch.commit.store import Positions
from aucwatch.config.model import DAY, ObjectSource
from aucwatch.decode import MissingExtra, RawBatch, Unreadable
from aucwatch.errors import Failure
from aucwatch.events import Reason
from aucwatch.sources.objects.bucket import Bucket, Changed, Forbidden, StoredObject
from aucwatch.sources.polling import Channel

FORGET_AFTER = 7 * DAY
_LISTED_A_SECOND = 1000

log = logging.getLogger(__name__)


class ObjectPosition(Struct, frozen=True, gc=False):
    version: str
    line: int = 0
    finished: bool = False
    gone_since: float | None = None


class ObjectReader:
    def __init__(self, source: ObjectSource, passed_over: dict[str, str], channel: Channel) -> None:
        self._source, self._channel = source, channel
        self._bucket = Bucket(source.path)
        stored = channel.positions(source.name)
        self._positions: dict[str, ObjectPosition] = {key: decode(data, ObjectPosition) for key, data in stored.items()}
        self._passed_over = passed_over
        """The versions that could not be read. Kept across retries but not restarts, which may mend the config."""
        self._first = True

    def poll(self, now: float) -> float:
        unread, listed = self._list(now)
        if self._first and not listed:
            log.warning("no object matches %s yet", self._source.path)
        self._first = False
        failure: Failure | None = None
        for stored in sorted(unread):
            try:
                self._read(stored)
            except (Changed, Forbidden, MissingExtra) as error:
                failure = failure or error  # The other objects need not wait for this one.
            except Unreadable as error:
                self._pass_over(stored, error)
        if failure:
            raise failure
        return max(self._source.every, listed / _LISTED_A_SECOND)

    def _list(self, now: float) -> tuple[list[StoredObject], int]:
        """The objects to read, and how many match. Those that have been gone for long are forgotten."""
        unread, listed, gone = [], 0, set(self._positions)
        changes: dict[str, ObjectPosition | None] = {}
        for stored in self._bucket.listing():
            self._deliver(None, [], {})
            listed += 1
            gone.discard(stored.key)
            position, version = self._positions.get(stored.key), _version(stored)
            if position and position.gone_since is not None:
                changes[stored.key] = replace(position, gone_since=None)
            done = position and position.finished and position.version == version
            if not done and self._passed_over.get(stored.key) != version:
                unread.append(stored)
        for key in gone:
            if (position := self._positions[key]).gone_since is None:
                changes[key] = replace(position, gone_since=now)
            elif now >= position.gone_since + FORGET_AFTER:
                changes[key] = None
        self._deliver(None, [], changes)
        return unread, listed

    def _read(self, stored: StoredObject) -> None:
        position = self._positions.get(stored.key)
        if position is None or position.version != _version(stored):
            if position and position.line:
                log.warning("%s has been replaced, so it is read from its start", self._bucket.url_of(stored))
            position = ObjectPosition(_version(stored))
        # A batch waits for the next, so that the last is stored as finished, and a small object takes one commit.
        waiting: list[RawBatch] = []
        try:
            for raw, _ in self._bucket.raw_batches(stored, self._source.mapping, self._channel.settings):
                self._deliver(stored, waiting, {stored.key: position} if waiting else {})
                waiting = [raw.after(position.line)] if raw.last_line > position.line or not len(raw) else []
                position = replace(position, line=max(position.line, raw.last_line))
        except Unreadable:
            self._deliver(stored, waiting, {stored.key: position})
            raise
        self._deliver(stored, waiting, {stored.key: replace(position, finished=True)})

    def _pass_over(self, stored: StoredObject, error: Unreadable) -> None:
        log.warning("passing over an object until it is replaced: %s", error)
        self._passed_over[stored.key] = _version(stored)
        raw = RawBatch(self._source.mapping)
        raw.reject(self._positions[stored.key].line + 1, Reason.BAD_SYNTAX, "the object cannot be read from here on")
        self._deliver(stored, [raw], {})

    def _deliver(
        self, stored: StoredObject | None, events: list[RawBatch], changes: dict[str, ObjectPosition | None]
    ) -> None:
        name = self._source.name
        positions: Positions = {
            (name, key): encode(new, ObjectPosition) if new else None for key, new in changes.items()
        }
        self._channel.deliver(f"{self._bucket.url_of(stored)}, line" if stored else name, events, positions)
        for key, position in changes.items():
            if position:
                self._positions[key] = position
            else:
                del self._positions[key]


def _version(stored: StoredObject) -> str:
    return stored.etag or f"{stored.size} {stored.modified}"
