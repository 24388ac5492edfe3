"""Keep the AUC over time and the examples of rejections in the store, beside the sources' positions.

None of it is journalled, and nothing else rests on it. So a part that is damaged is dropped, and a write that is
refused is tried again later. The examples are read and written in the writer's thread, so that none slips past a
deletion.
"""

import logging
import time
from contextlib import suppress

from msgspec import DecodeError, json

from aucwatch.commit import Positions
from aucwatch.commit.rejections import STORED_AT
from aucwatch.commit.store import Commit
from aucwatch.commit.writer import Writer
from aucwatch.errors import WritesRefused
from aucwatch.page.timeline import Timelines, TrackKey

log = logging.getLogger(__name__)

SOURCE, _REJECTIONS = STORED_AT
_BYTES_A_SECOND = 5_000
_SHORTEST_REST, _LONGEST_REST = 2.0, 300.0


class SavedTimeline:
    """Making one restores what was saved. One thread at a time may call, and not the writer's."""

    def __init__(self, writer: Writer, timeline: Timelines) -> None:
        self._writer, self._timeline, self._due = writer, timeline, 0.0
        writer.call(self._restore_all).result()

    def _restore_all(self) -> None:
        self._stored = self._writer.recorder.store.positions(SOURCE, if_damaged=b"")
        if damaged := sum(not self._restore(name, value) for name, value in self._stored.items()):
            log.warning("parts of the status page's timeline are damaged, and start afresh: %d", damaged)

    def _restore(self, name: str, value: bytes) -> bool:
        try:
            if name == _REJECTIONS:
                self._writer.recorder.rejections.restore(value)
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
        with suppress(WritesRefused):
            self._writer.call(lambda: self._write(wanted)).result()

    def _write(self, wanted: dict[str, bytes]) -> None:
        recorder = self._writer.recorder
        if examples := recorder.rejections.packed():
            wanted[_REJECTIONS] = examples
        changes: Positions = {
            (SOURCE, name): wanted.get(name)
            for name in wanted.keys() | self._stored.keys()
            if wanted.get(name) != self._stored.get(name)
        }
        size = sum(map(len, filter(None, changes.values())))
        self._due = time.monotonic() + min(max(size / _BYTES_A_SECOND, _SHORTEST_REST), _LONGEST_REST)
        if changes:
            recorder.store.require_room()
            recorder.store.commit([], Commit(changes))
            self._stored = wanted
