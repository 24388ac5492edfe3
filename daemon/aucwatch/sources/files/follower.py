"""The source that follows files. Events and the position after them are stored together, so each counts once.

Work goes in rounds: look at the files, then read what each held at that moment, oldest file first.
"""

import logging
import math
import os
import threading
import time
from collections import deque
from contextlib import closing

from aucwatch.commit.rereads import Pass
from aucwatch.commit.submission import Submission
from aucwatch.commit.watermark import Progress, oldest_time
from aucwatch.commit.writer import Writer
from aucwatch.config.model import MINUTE, FileSource
from aucwatch.config.values import is_url
from aucwatch.decode import MissingExtra, RawBatch, Unreadable
from aucwatch.errors import WritesRefused
from aucwatch.events import Batch
from aucwatch.sources.files.content import Stamp, is_shortage, system_error
from aucwatch.sources.files.followed import Followed
from aucwatch.sources.files.positions import FilePosition, FilePositions
from aucwatch.sources.files.reader import PIECE, Piece, PieceReader, Replaced
from aucwatch.sources.files.tracker import Tracker
from aucwatch.sources.unreadable import Fault, Unreadables, backdate

POLL = 0.25
SCAN = 1.0
"""Seconds between listings of the glob, for each thousand files. Polls in between look only at the open files."""
RETRY = MINUTE
"""A system error, unlike bad content, may pass with no change to the file."""
_GROUP_FILES, _GROUP_EVENTS = 100, 20_000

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
        former = writer.former_positions("file:").items()
        on_disk = {f"{key} {name}": data for (name, key), data in former if not is_url(name.removeprefix("file:"))}
        self._former = FilePositions(on_disk)
        self._tracker = Tracker(source.path, self._positions, self._former)
        self._unreadable = Unreadables(self._name, writer.positions(Unreadables.stored_as(self._name)))
        self._round: deque[tuple[Followed, Stamp]] = deque()
        self._behind = False
        """The round was long enough for more to have piled up meanwhile."""
        self._must_scan = False
        self._undelivered: list[tuple[str, RawBatch, Pass | None]] = []
        self._caught_up = self._event_time = -math.inf
        self._held: dict[Followed, float] = {}
        """How far time may go, for the files that wait for a library, or for the end of a label's line."""
        self._lacking: set[Followed] = set()
        self._logged_at = -math.inf
        self._from_folders: set[str] = set()
        """The fields that the log has said come from folders."""

    def step(self, now: float) -> bool:
        """Deliver one piece of a file, or several small files. True if there is more to do at once."""
        more = down = False
        try:
            self._deliver()
            if not self._round:
                self._look(now)
            while self._round:
                file = self._round[0][0]
                self._read(now)
                if (self._round and self._round[0][0] is file) or self._has_enough():
                    break
            if not self._round:
                self._undelivered += [(path, raw, None) for path, raw in self._unreadable.review(now)]
            self._deliver()
            if not self._round:
                self._note_caught_up()
                if self._behind:
                    self._look(now)
            more = bool(self._round)
        except WritesRefused:
            pass
        except OSError as error:
            self._log_failure(f"{error.strerror}: {error.filename or self._source.path}", now)
            down = self._must_scan = True
            self._round.clear()
            if is_shortage(error):
                self._tracker.open.spare()
        failing = down or bool(self._lacking) or self._unreadable.held_at < math.inf
        unread = self._round or self._undelivered or any(not file.failure for file in self._tracker.waiting.values())
        caught_up = min(self._caught_up, self._unreadable.held_at, *self._held.values())
        self._writer.report_progress(
            self._name, Progress(caught_up, self._event_time, bool(unread) or failing, failing)
        )
        return more

    def _has_enough(self) -> bool:
        """Small files share a commit, since one costs as much as a thousand events."""
        return (
            len(self._undelivered) >= _GROUP_FILES or sum(len(raw) for _, raw, _ in self._undelivered) > _GROUP_EVENTS
        )

    def close(self) -> None:
        self._tracker.open.close()

    def _look(self, now: float) -> None:
        tracker = self._tracker
        # The clock may also have been set back.
        if self._must_scan or not 0 <= now - tracker.scanned_at < SCAN * max(1, len(tracker.files) / 1000):
            first = tracker.scanned_at == -math.inf
            files = tracker.scan(now)
            self._held = {file: time for file, time in self._held.items() if tracker.files.get(file.key) is file}
            self._lacking &= self._held.keys()
            if first and not tracker.matched:
                log.warning("no file matches %s yet; only ** reaches into subfolders", self._source.path)
            failures = tracker.failures | {file.path: file.failure for file in tracker.waiting.values() if file.failure}
            for path, error in failures.items():
                self._fail(path, 0, error, now)
            if self._unreadable.by_path:
                present = [*files, *tracker.waiting.values()]
                for folder, since in self._unreadable.keep_only({*failures, *(file.path for file in present)}).items():
                    for file in present:
                        if f"{file.path}/".startswith(f"{folder}/"):
                            file.overdue_since = since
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
        self._lacking.discard(file)
        held = self._held.pop(file, self._caught_up)
        try:
            content = self._tracker.open.get(file)
            piece = PieceReader(file, content, position, self._source.mapping, self._writer.settings).read(stamp, now)
        except (Replaced, FileNotFoundError) as error:
            file.replaced, self._must_scan = isinstance(error, Replaced), True
            self._round.popleft()
            return
        except MissingExtra as error:
            self._log_failure(str(error), now)
            self._lacking.add(file)
            self._held[file], file.due_at, file.parquet_rows = held, now + RETRY, None
        except (Unreadable, OSError) as error:
            self._tracker.open.shut(file)
            if (system := system_error(error)) and is_shortage(system):
                raise system from None
            self._fail(file.path, position.state.line + 1, system or error, now)
            file.due_at = now + RETRY if system else math.inf
        else:
            if piece.holds_label:
                self._held[file] = held if piece.position.offset == position.offset else self._caught_up
            self._take(file, position, piece, now)
        if file.due_at > now:
            self._round.popleft()

    def _take(self, file: Followed, before: FilePosition, piece: Piece, now: float) -> None:
        position, raw = piece.position, piece.raw
        self._positions.put(file.key, position)
        self._behind |= position.offset - before.offset > PIECE // 2
        file.due_at = piece.due_at
        if (len(raw) or position.finished) and (since := self._unreadable.succeed(file.path, now)) is not None:
            file.overdue_since = since
        if len(raw) or raw.notices:
            name = f"file:{os.fsdecode(position.origin or position.path)}"
            reading = Pass(name, f"{file.key}.{position.restarts}", not before.events)
            self._undelivered.append((file.path, backdate(raw, file.overdue_since), reading))
            self._log_folders(file, raw)
        if position.finished:
            file.overdue_since = None

    def _log_folders(self, file: Followed, raw: RawBatch) -> None:
        """A folder may give events another model or version, which nothing in the config shows."""
        supplied = (raw.mapping.fill.keys() & {"model", "version"}) - self._source.mapping.fill.keys()
        for field in sorted(supplied - self._from_folders):
            value = raw.mapping.fill[field]
            log.warning("events that name no %s take it from their folders: %r for %s", field, value, file.path)
        self._from_folders |= supplied

    def _log_failure(self, cause: str, now: float) -> None:
        if abs(now - self._logged_at) >= MINUTE:
            log.error("the source %s is failing, and will be tried again: %s", self._name, cause)
            self._logged_at = now

    def _fail(self, path: str, line: int, error: OSError | Unreadable, now: float) -> None:
        fault = Fault.ACCESS if isinstance(error, OSError) else Fault.CONTENT
        cause = getattr(error, "strerror", None) or str(error).removeprefix(f"{path}: ")
        self._unreadable.fail(path, line, fault, cause, now, self._caught_up)

    def _deliver(self) -> None:
        """What is refused stays here, and nothing more is read until it has gone through."""
        unsaved = self._positions.unsaved, self._former.unsaved, self._unreadable.unsaved
        if not (self._undelivered or (any(unsaved) and not self._round)):
            return
        submissions = [
            Submission(
                f"{path}, line", [raw], before_commit=self._note_event_time, readings=[reading] if reading else ()
            )
            for path, raw, reading in self._undelivered
        ] or [Submission(self._name, [])]
        positions = {(self._name, key): position for key, position in self._positions.unsaved.items()}
        positions |= {(name, key): None for key, name in (each.split(" ", 1) for each in self._former.unsaved)}
        submissions[-1].positions = positions | self._unreadable.unsaved
        self._writer.submit(submissions).result()
        for done in self._undelivered, *unsaved:
            done.clear()

    def _note_event_time(self, batch: Batch) -> None:
        self._event_time = oldest_time(batch, self._event_time)

    def _note_caught_up(self) -> None:
        """A round has ended, so all that the files held at the last scan has been read, but for new ones that wait."""
        if not self._must_scan:
            waiting = [file.clear_at for file in self._tracker.waiting.values() if not file.failure]
            self._caught_up = min([self._tracker.scanned_at, *waiting])
