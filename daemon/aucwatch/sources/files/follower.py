"""The source that follows files. Events and the position after them are stored together, so each counts once.

Work goes in rounds: look at the files, then read what each held at that moment, oldest file first.
"""

import logging
import math
import threading
import time
from collections import deque
from contextlib import closing, suppress
from itertools import chain, islice

from aucwatch.config.model import MINUTE, FileSource
from aucwatch.decode import RawBatch, Unreadable
from aucwatch.errors import WritesRefused
from aucwatch.events import Reason
from aucwatch.sources.files.content import Stamp
from aucwatch.sources.files.followed import Followed
from aucwatch.sources.files.positions import FilePositions
from aucwatch.sources.files.reader import PIECE, PieceReader, Replaced
from aucwatch.sources.files.tracker import Tracker
from aucwatch.sources.intake import Intake

POLL = 0.25
SCAN = 1.0
"""Seconds between listings of the glob, for each thousand files. Polls in between look only at the open files."""
RETRY = MINUTE
"""A system error, unlike bad content, may pass with no change to the file."""

log = logging.getLogger(__name__)


def follow(source: FileSource, intake: Intake, stop: threading.Event) -> None:
    with closing(Follower(source, intake)) as follower:
        while not stop.is_set():
            if not follower.step(time.time()):
                stop.wait(POLL)


class Follower:
    def __init__(self, source: FileSource, intake: Intake) -> None:
        self._source = source
        self._name = source.name
        self._intake = intake
        self._positions = FilePositions(intake.positions(self._name))
        self._tracker = Tracker(source.path, self._positions)
        self._round: deque[tuple[Followed, Stamp]] = deque()
        self._looked_at = -math.inf
        self._behind = False
        """The round was long enough for more to have piled up meanwhile."""
        self._must_scan = False
        self._undelivered: deque[tuple[Followed, RawBatch]] = deque()
        self._reported: float | None = math.nan

    def step(self, now: float) -> bool:
        """Deliver at most one piece of one file. True if there is more to do at once."""
        more = False
        with suppress(WritesRefused):
            self._deliver()
            if not self._round:
                self._look(now)
            if self._round:
                self._read(now)
            self._deliver()
            if self._behind and not self._round:
                self._look(now)
            more = bool(self._round)
        self._report_backlog()
        return more

    def close(self) -> None:
        self._tracker.open.close()

    def _look(self, now: float) -> None:
        tracker = self._tracker
        # The clock may also have been set back.
        if self._must_scan or not 0 <= now - tracker.scanned_at < SCAN * max(1, len(tracker.files) / 1000):
            first = tracker.scanned_at == -math.inf
            files = tracker.scan(now)
            if first and not tracker.matched:
                log.warning("no file matches %s yet; only ** reaches into subfolders", self._source.path)
            for file in tracker.waiting.values():
                if file.failure:
                    self._complain(file, file.failure)
        else:
            files = tracker.glance(now)
        self._looked_at, self._behind, self._must_scan = now, False, False
        due = []
        for file in files:
            if file.stamp and file.due_at <= now:
                due.append((file, file.stamp))
            else:
                file.clear_at, file.time_reached = now, None
        # Of two files written in the same instant, the one already begun is the older.
        begun = self._positions.by_key
        self._round += sorted(due, key=lambda it: (it[1].modified_ns, not begun[it[0].key].offset, it[0].path))

    def _read(self, now: float) -> None:
        file, stamp = self._round[0]
        position = self._positions.by_key[file.key]
        try:
            content = self._tracker.open.get(file)
            piece = PieceReader(file, content, position, self._source.mapping, self._intake.settings).read(stamp, now)
        except (Replaced, FileNotFoundError) as error:
            file.replaced, self._must_scan = isinstance(error, Replaced), True
            self._round.popleft()
            return
        except (Unreadable, OSError) as error:
            self._complain(file, error)
            self._tracker.open.shut(file)
            file.due_at = now + RETRY if isinstance(error, OSError) else math.inf
        else:
            self._positions.put(file.key, piece.position)
            self._behind |= piece.position.offset - position.offset > PIECE // 2
            file.due_at = piece.due_at
            if len(piece.raw) or piece.raw.notices:
                file.complaint = None
                self._undelivered.append((file, piece.raw))
        if file.due_at > now:
            self._round.popleft()

    def _complain(self, file: Followed, error: OSError | Unreadable) -> None:
        cause = (error.strerror if isinstance(error, OSError) else None) or str(error).removeprefix(f"{file.path}: ")
        if cause != file.complaint:
            file.complaint = cause
            log.warning("passing over %s until it changes: %s", file.path, cause)
            raw = RawBatch(self._source.mapping)
            line = self._positions.by_key[file.key].state.line if file.key else 0
            raw.reject(line + 1, Reason.BAD_SYNTAX, "the file cannot be read from here on")
            self._undelivered.append((file, raw))

    def _deliver(self) -> None:
        """What is refused stays here, and nothing more is read until it has gone through."""
        unsaved = self._positions.unsaved
        # A position must never be stored ahead of its events, which are in the last raw batch.
        while len(self._undelivered) > 1:
            self._hand_over({})
        if self._undelivered:
            self._hand_over(dict(unsaved))
        elif unsaved and not self._round:
            self._intake.deliver(self._name, [], dict(unsaved))
        else:
            return
        unsaved.clear()

    def _hand_over(self, positions: dict[str, bytes | None]) -> None:
        file, raw = self._undelivered[0]
        receipt = self._intake.deliver(self._name, [raw], positions, place=file.path)
        self._undelivered.popleft()
        if receipt.newest_time is not None:
            file.time_reached = receipt.newest_time
        if file.due_at > self._looked_at and not file.failure:
            file.clear_at = self._looked_at

    def _report_backlog(self) -> None:
        # Later files of a long round are not begun, and say no more than the first of them.
        unread = chain(
            (file for file, _ in chain(self._undelivered, islice(self._round, 100))),
            (file for file in self._tracker.waiting.values() if not file.failure),
        )
        reached = min(
            (file.clear_at if file.time_reached is None else file.time_reached for file in unread), default=None
        )
        if self._must_scan:
            reached = min(self._tracker.scanned_at, math.inf if reached is None else reached)
        if reached != self._reported:
            self._intake.report_backlog(self._name, reached)
            self._reported = reached
