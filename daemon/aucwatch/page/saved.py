"""Keep the AUC over time and the examples of rejections in the store, beside the sources' positions.

None of it is journalled, and nothing else rests on it. So a part that is damaged is dropped, and a write that is
refused is tried again later.
"""

import logging
import time
from contextlib import suppress

from msgspec import DecodeError, json, msgpack

from aucwatch.commit.rejections import PlacedRejection
from aucwatch.commit.store import Commit, Positions
from aucwatch.commit.writer import Writer
from aucwatch.errors import WritesRefused
from aucwatch.page.timeline import Timelines, TrackKey

log = logging.getLogger(__name__)

SOURCE = "history"
_REJECTIONS = "rejections"
_BYTES_A_SECOND = 5_000
_SHORTEST_REST, _LONGEST_REST = 2.0, 300.0


class SavedTimeline:
    """Making one restores what was saved. One thread at a time may call, and not the writer's."""

    def __init__(self, writer: Writer, timeline: Timelines) -> None:
        self._writer, self._timeline, self._due = writer, timeline, 0.0
        self._stored = writer.call(lambda: writer.recorder.store.positions(SOURCE, if_damaged=b"")).result()
        if damaged := sum(not self._restore(name, value) for name, value in self._stored.items()):
            log.warning("parts of the status page's timeline are damaged, and start afresh: %d", damaged)

    def _restore(self, name: str, value: bytes) -> bool:
        try:
            if name == _REJECTIONS:
                self._writer.recorder.rejections.restore(msgpack.decode(value, type=list[PlacedRejection]))
            else:
                self._timeline.restore(json.decode(name, type=TrackKey), value)
        except (DecodeError, ValueError):
            return False
        return True

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        """Write what has changed. The more that is, the longer until the next write is due."""
        wanted = {json.encode(key).decode(): packed for key, packed in self._timeline.packed().items()}
        if rejections := self._writer.recorder.rejections.latest:
            # A file's name may hold bytes that are no UTF-8.
            wanted[_REJECTIONS] = msgpack.encode([_encodable(found) for found in rejections])
        changes: Positions = {
            (SOURCE, name): wanted.get(name)
            for name in wanted.keys() | self._stored.keys()
            if wanted.get(name) != self._stored.get(name)
        }
        if not changes:
            return
        size = sum(map(len, filter(None, changes.values())))
        self._due = time.monotonic() + min(max(size / _BYTES_A_SECOND, _SHORTEST_REST), _LONGEST_REST)

        def write() -> None:
            self._writer.recorder.store.require_room()
            self._writer.recorder.store.commit([], Commit(changes))

        with suppress(WritesRefused):
            self._writer.call(write).result()
            self._stored = wanted


def _encodable(found: PlacedRejection) -> PlacedRejection:
    place, message = (text.encode(errors="replace").decode() for text in (found.place, found.message))
    return PlacedRejection(found.time, place, found.reason, message)
