"""The source that follows files. Events and the position after them are stored together, so each counts once.

Work goes in rounds: look at the files, then read what each held at that moment, oldest file first.
"""

import logging
import math
import threading
import time
from collections import deque
from contextlib import closing, suppress

from aucwatch.commit.submission import Submission
from aucwatch.commit.watermark import Progress, oldest_time
from aucwatch.commit.writer import Writer
from aucwatch.config.model import MINUTE, FileSource
from aucwatch.decode import MissingExtra, RawBatch, Unreadable
from aucwatch.errors import WritesRefused
from aucwatch.events import Batch, Reason
from aucwatch.sources.files.content import Stamp
from aucwatch.sources.files.followed import Followed
from aucwatch.sources.files.positions import FilePositions
from aucwatch.sources.files.reader import PIECE, PieceReader, Replaced
from aucwatch.sources.files.tracker import Tracker

POLL = 0.25
SCAN = 1.0
"""Seconds between listings of the glob, for each thousand files. Polls in between look only at the open files."""
RETRY = MINUTE
"""A system error, unlike bad content, may pass with no change to the file."""

log = logging.getLogger(__name__)


def follow(source: FileSource, writer: Writer, stop: threading.Event) -> None:
    with closing(Follower(source, writer)) as follower:
        while not stop.is_set():
            if not follower.step(time.time()):
                stop.wait(POLL)


class Follower:
    def __init__(self, source: FileSource, writer: Writer) -> None:
        self._source = source
        self._name = source.name
        self._writer = writer
        self._positions = FilePositions(writer.positions(self._name))
        self._tracker = Tracker(source.path, self._positions)
        self._round: deque[tuple[Followed, Stamp]] = deque()
        self._behind = False
        """The round was long enough for more to have piled up meanwhile."""
        self._must_scan = False
        self._undelivered: deque[tuple[Followed, RawBatch]] = deque()
        self._progress = Progress()
        self._retried: dict[Followed, OSError | MissingExtra] = {}
        """The files whose last read failed through no fault of their content."""
        self._logged_at = -math.inf
        self._from_folders: set[str] = set()
        """The fields that the log has said come from folders."""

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
            if not self._round:
                self._note_caught_up()
                if self._behind:
                    self._look(now)
            more = bool(self._round)
        unread = self._round or self._undelivered or any(not file.failure for file in self._tracker.waiting.values())
        failing = bool(self._retried) or any(file.failure for file in self._tracker.waiting.values())
        progress = self._progress._replace(behind=bool(unread) or self._lacks_extra(), failing=failing)
        self._writer.report_progress(self._name, progress)
        return more

    def close(self) -> None:
        self._tracker.open.close()

    def _look(self, now: float) -> None:
        tracker = self._tracker
        # The clock may also have been set back.
        if self._must_scan or not 0 <= now - tracker.scanned_at < SCAN * max(1, len(tracker.files) / 1000):
            first = tracker.scanned_at == -math.inf
            files = tracker.scan(now)
            self._retried = {file: why for file, why in self._retried.items() if tracker.files.get(file.key) is file}
            if first and not tracker.matched:
                log.warning("no file matches %s yet; only ** reaches into subfolders", self._source.path)
            for file in tracker.waiting.values():
                if file.failure:
                    self._complain(file, file.failure)
        else:
            files = tracker.glance(now)
        self._behind = self._must_scan = False
        due = [(file, file.stamp) for file in files if file.stamp and file.due_at <= now]
        # Of two files written in the same instant, the one already begun is the older.
        begun = self._positions.by_key
        self._round += sorted(due, key=lambda it: (it[1].modified_ns, not begun[it[0].key].offset, it[0].path))

    def _read(self, now: float) -> None:
        file, stamp = self._round[0]
        position = self._positions.by_key[file.key]
        self._retried.pop(file, None)
        try:
            content = self._tracker.open.get(file)
            piece = PieceReader(file, content, position, self._source.mapping, self._writer.settings).read(stamp, now)
        except (Replaced, FileNotFoundError) as error:
            file.replaced, self._must_scan = isinstance(error, Replaced), True
            self._round.popleft()
            return
        except MissingExtra as error:
            if abs(now - self._logged_at) >= MINUTE:
                log.error("the source %s is failing, and will be tried again: %s", self._name, error)
                self._logged_at = now
            self._retried[file], file.due_at, file.parquet_rows = error, now + RETRY, None
        except (Unreadable, OSError) as error:
            if isinstance(error, OSError):
                self._retried[file] = error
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
                self._log_folders(file, piece.raw)
        if file.due_at > now:
            self._round.popleft()

    def _log_folders(self, file: Followed, raw: RawBatch) -> None:
        """A folder may give events another model or version, which nothing in the config shows."""
        supplied = (raw.mapping.fill.keys() & {"model", "version"}) - self._source.mapping.fill.keys()
        for field in sorted(supplied - self._from_folders):
            value = raw.mapping.fill[field]
            log.warning("events that name no %s take it from their folders: %r for %s", field, value, file.path)
        self._from_folders |= supplied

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
        while self._undelivered or (unsaved and not self._round):
            submission = Submission(self._name, [], before_commit=self._note_event_time)
            if self._undelivered:
                file, raw = self._undelivered[0]
                submission.place, submission.events = f"{file.path}, line", [raw]
            # A position must never be stored ahead of its events, which are in the last raw batch.
            if last := len(self._undelivered) <= 1:
                submission.positions = {(self._name, key): position for key, position in unsaved.items()}
            self._writer.submit([submission]).result()
            if self._undelivered:
                self._undelivered.popleft()
            if last:
                unsaved.clear()

    def _note_event_time(self, batch: Batch) -> None:
        self._progress = self._progress._replace(event_time=oldest_time(batch, self._progress.event_time))

    def _lacks_extra(self) -> bool:
        return any(isinstance(why, MissingExtra) for why in self._retried.values())

    def _note_caught_up(self) -> None:
        """A round has ended, so all that the files held at the last scan has been read, but for new ones that wait."""
        if not self._must_scan and not self._lacks_extra():
            waiting = [file.clear_at for file in self._tracker.waiting.values() if not file.failure]
            self._progress = self._progress._replace(caught_up=min([self._tracker.scanned_at, *waiting]))
