"""The source that follows objects. An object never grows, so it is read from its start, less the lines already done."""

import logging
import math
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from aucwatch.codec import decode, encode
from aucwatch.commit import Positions
from aucwatch.commit.rereads import Pass
from aucwatch.config.model import DAY, HOUR, MINUTE, ObjectSource
from aucwatch.decode import MissingExtra, RawBatch, Unreadable
from aucwatch.errors import Failure, WritesRefused
from aucwatch.sources.objects.bucket import Archived, Bucket, Refused, StoredObject
from aucwatch.sources.polling import Channel, Reader
from aucwatch.sources.unreadable import Fault, Unreadables, backdate

FORGET_AFTER = 7 * DAY
_LISTED_A_SECOND = 1000
_FAILURES_IN_A_ROW = 3
"""After so many downloads that got no clear answer, the poll ends. The next begins with other objects."""

log = logging.getLogger(__name__)


class ObjectPosition(Struct, frozen=True, gc=False):
    version: str
    line: int = 0
    finished: bool = False
    gone_since: float | None = None


class Retry(NamedTuple):
    version: str
    due_at: float


class ObjectReader(Reader):
    def __init__(self, source: ObjectSource, retries: dict[str, Retry], channel: Channel) -> None:
        self._source, self._channel = source, channel
        self._bucket = Bucket(source.path)
        stored = channel.positions(source.name)
        self._positions: dict[str, ObjectPosition] = {key: decode(data, ObjectPosition) for key, data in stored.items()}
        self._former: dict[str, dict[str, bytes]] = {}
        """By key and source: how far this bucket's objects were read under another `path`."""
        for (name, key), data in channel.former_positions(f"file:{self._bucket.url}").items():
            if f"{name}/".startswith(f"file:{self._bucket.url}/"):
                self._former.setdefault(key, {})[name] = data
        self._unreadable = Unreadables(source.name, channel.positions(Unreadables.stored_as(source.name)))
        self._retries = retries
        """Kept across failures but not restarts, which may mend the config."""
        self._polled_at = -math.inf

    def poll(self, now: float) -> float:
        unread, listed = self._list(now)
        if self._polled_at == -math.inf and not listed:
            log.warning("no object matches %s yet", self._source.path)
        self._unreadable.keep_only({self._bucket.url_of(stored) for stored in unread})
        lacking, in_a_row = None, 0
        for stored in sorted(unread, key=lambda each: (each.key in self._retries, each)):
            if (retry := self._retries.get(stored.key)) and retry.version == _version(stored) and now < retry.due_at:
                continue
            try:
                self._read(stored, now)
            except WritesRefused:
                raise
            except MissingExtra as error:
                lacking = error  # The other objects need not wait for this one.
            except Failure as error:
                self._fail(stored, error, now)
                in_a_row = 0 if retry or isinstance(error, Refused | Unreadable) else in_a_row + 1
                if in_a_row == _FAILURES_IN_A_ROW:
                    raise
            else:
                in_a_row = 0
                self._retries.pop(stored.key, None)
        for url, raw in self._unreadable.review(now):
            self._deliver(url, [raw], {})
        self._deliver(None, [], {})
        if lacking:
            raise lacking
        self._polled_at, self.held_at = now, self._unreadable.held_at
        return max(self._source.every, listed / _LISTED_A_SECOND)

    def _list(self, now: float) -> tuple[list[StoredObject], int]:
        """The objects to read, and how many match. Those that have been gone for long are forgotten."""
        unread, listed, gone = [], 0, set(self._positions)
        changes: dict[str, ObjectPosition | None] = {}
        inherited: Positions = {}
        for stored in self._bucket.listing():
            self._channel.deliver("", [], {})
            listed += 1
            gone.discard(stored.key)
            position, version = self._positions.get(stored.key), _version(stored)
            for name, data in self._former.pop(stored.key, {}).items():
                inherited[name, stored.key] = None
                both = filter(None, (position, decode(data, ObjectPosition)))
                position = changes[stored.key] = max(both, key=lambda it: (it.version == version, it.finished, it.line))
            if position and position.gone_since is not None:
                changes[stored.key] = replace(position, gone_since=None)
            if not (position and position.finished and position.version == version):
                unread.append(stored)
        for key in gone:
            if (position := self._positions[key]).gone_since is None:
                changes[key] = replace(position, gone_since=now)
            elif now >= position.gone_since + FORGET_AFTER:
                changes[key] = None
        self._deliver(None, [], changes, beside=inherited)
        return unread, listed

    def _read(self, stored: StoredObject, now: float) -> None:
        url, position = self._bucket.url_of(stored), self._positions.get(stored.key)
        if position is None or position.version != _version(stored):
            position = ObjectPosition(_version(stored))
        reading, since = Pass(f"file:{url}", position.version, not position.line), None
        if (trouble := self._unreadable.by_path.get(url)) and trouble.passed_over:
            since = trouble.since
        # A batch waits for the next, so that the last is stored as finished, and a small object takes one commit.
        waiting: list[RawBatch] = []
        try:
            for raw, _ in self._bucket.raw_batches(stored, self._source.mapping, self._channel.settings):
                self._deliver(url, waiting, {stored.key: position} if waiting else {}, reading)
                new = raw.last_line > position.line or not len(raw)
                waiting = [backdate(raw.after(position.line), since)] if new else []
                position = replace(position, line=max(position.line, raw.last_line))
        except Unreadable:
            self._deliver(url, waiting, {stored.key: position}, reading)
            raise
        self._unreadable.succeed(url, now)
        self._deliver(url, waiting, {stored.key: replace(position, finished=True)}, reading)

    def _fail(self, stored: StoredObject, error: Failure, now: float) -> None:
        url, line = self._bucket.url_of(stored), self._positions.get(stored.key, ObjectPosition("")).line
        fault = Fault.CONTENT if isinstance(error, Unreadable) else Fault.ACCESS
        fault = Fault.ARCHIVED if isinstance(error, Archived) else fault
        cause = str(error).removeprefix("cannot read ").removeprefix(f"{url}: ")
        self._unreadable.fail(url, line + 1, fault, cause, now, self._polled_at)
        trouble = self._unreadable.by_path[url]
        pause = min((now - trouble.since) / 4, HOUR if trouble.passed_over else MINUTE)
        self._retries[stored.key] = Retry(_version(stored), math.inf if fault == Fault.CONTENT else now + pause)

    def _deliver(
        self,
        url: str | None,
        events: list[RawBatch],
        changes: dict[str, ObjectPosition | None],
        reading: Pass | None = None,
        beside: Positions | None = None,
    ) -> None:
        name, troubles = self._source.name, self._unreadable.unsaved
        positions: Positions = {(name, key): encode(new) if new else None for key, new in changes.items()}
        self._channel.deliver(f"{url}, line" if url else name, events, positions | troubles | (beside or {}), reading)
        troubles.clear()
        for key, position in changes.items():
            if position:
                self._positions[key] = position
            else:
                del self._positions[key]


def _version(stored: StoredObject) -> str:
    return stored.etag or f"{stored.size} {stored.modified}"
