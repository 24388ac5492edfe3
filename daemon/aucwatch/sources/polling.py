"""Run a source that asks a server for news at intervals: retry it, report its progress, and give up on a hung call."""

import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager

from aucwatch.commit import Positions
from aucwatch.commit.rereads import Pass
from aucwatch.commit.submission import Submission
from aucwatch.commit.watermark import Progress, oldest_time
from aucwatch.commit.writer import Writer
from aucwatch.config.model import MINUTE, Settings
from aucwatch.decode import RawBatch
from aucwatch.errors import Failure, WritesRefused
from aucwatch.events import Batch

FIRST_RETRY = 1.0
LONGEST_RETRY = MINUTE
SILENCE = 15 * MINUTE
"""A poll that has got nothing from its server for this long is abandoned."""
_CANCEL_SECONDS = 2.0

log = logging.getLogger(__name__)


class Channel:
    """A reader's only way to the writer. Once it is closed, a call that returns late can no longer change anything."""

    def __init__(self, name: str, writer: Writer) -> None:
        self._name, self._writer = name, writer
        self._lock = threading.Lock()
        self._closed = False
        self.active_at = time.monotonic()

    @property
    def settings(self) -> Settings:
        return self._writer.settings

    def positions(self, source: str) -> Mapping[str, bytes]:
        with self._open():
            return self._writer.positions(source)

    def former_positions(self, prefix: str) -> Mapping[tuple[str, str], bytes]:
        with self._open():
            return self._writer.former_positions(prefix)

    def deliver(
        self, place: str, events: Sequence[RawBatch], positions: Positions, reading: Pass | None = None
    ) -> None:
        """Store events together with the positions after them. With neither, it only shows that the server answers."""
        with self._open():
            if events or positions:
                note = self._note_backlog if events else None
                submission = Submission(
                    place, events, positions, before_commit=note, readings=[reading] if reading else ()
                )
                self._writer.submit([submission]).result()

    def close(self) -> None:
        with self._lock:
            self._closed = True

    @contextmanager
    def _open(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise WritesRefused("the source has been stopped")
            yield
            self.active_at = time.monotonic()

    def _note_backlog(self, batch: Batch) -> None:
        progress = progress_of(self._name, self._writer)
        event_time = oldest_time(batch, progress.event_time)
        self._writer.report_progress(self._name, progress._replace(event_time=event_time, behind=True))


class Reader(ABC):
    held_at = math.inf
    """How far time may go, while a part of the source cannot be read."""

    @abstractmethod
    def poll(self, now: float) -> float:
        """Deliver all that is new, and return the seconds until the next poll. A `Failure` must hold no secret."""

    def cancel(self) -> None:  # noqa: B027
        """Called from another thread when a poll is abandoned, to stop what the server is doing for it."""


def progress_of(name: str, writer: Writer) -> Progress:
    return writer.recorder.sources.get(name, Progress())


def poll(name: str, start: Callable[[Channel], Reader], writer: Writer, stop: threading.Event) -> None:
    """After a failure the reader is made anew from its stored positions, so it loses and doubles nothing."""
    reader: Reader | None = None
    retry, logged_at, logged = FIRST_RETRY, -math.inf, False
    while not stop.is_set():
        began = time.time()
        try:
            if reader is None:
                reader = start(channel := Channel(name, writer))
            pause = _poll_once(reader, began, channel, stop)
        except WritesRefused:
            reader, pause = None, LONGEST_RETRY / 6
        except Failure as error:
            writer.report_progress(name, progress_of(name, writer)._replace(behind=True, failing=True))
            if time.monotonic() >= logged_at + MINUTE:
                log.error("the source %s is failing, and will be tried again: %s", name, error)
                logged_at, logged = time.monotonic(), True
            reader, pause, retry = None, retry, min(2 * retry, LONGEST_RETRY)
        else:
            held, event_time = reader.held_at < math.inf, progress_of(name, writer).event_time
            writer.report_progress(name, Progress(min(began, reader.held_at), event_time, behind=held, failing=held))
            if logged:
                log.info("the source %s works again", name)
            retry, logged = FIRST_RETRY, False
        stop.wait(pause)


def _poll_once(reader: Reader, now: float, channel: Channel, stop: threading.Event) -> float:
    """In a thread of its own, since a driver's call cannot be interrupted and must not hold up a reload or a stop."""
    outcome: Future[float] = Future()

    def work() -> None:
        try:
            outcome.set_result(reader.poll(now))
        except Exception as error:
            outcome.set_exception(error)

    channel.active_at = time.monotonic()
    threading.Thread(target=work, name="poll", daemon=True).start()
    while not wait([outcome], 0.1).done:
        if stop.is_set() or time.monotonic() > channel.active_at + SILENCE:
            channel.close()
            (cancelling := threading.Thread(target=reader.cancel, name="cancel", daemon=True)).start()
            cancelling.join(_CANCEL_SECONDS)
            if stop.is_set():
                raise WritesRefused("the source has been stopped")
            raise Failure(f"it has not answered for {SILENCE / MINUTE:g} minutes")
    return outcome.result()
