"""Buffer joined rows into steps, and take each step on a second thread while the writer syncs the next events.

Each stream costs some time in each step, however few rows it gets, so steps are made large. Where they are cut
changes no result. So a reader may ask for a step at any moment, and wait for it.
"""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from aucwatch.streams.joined import NO_ROWS, JoinedRows

_ROWS, _ROWS_PER_STREAM = 57_000, 3_000
_MOST_ROWS, _FEWEST_PER_STREAM = 160_000, 100
"""A step's rows take memory, and a reader waits for them. So steps stop growing until streams get very few each."""
_SECONDS, _SECONDS_PER_STREAM = 1.0, 0.002
_LOOSE_PARTS = 500


class StepBuffer:
    def __init__(self, step: Callable[[JoinedRows, float], None]) -> None:
        """`step` takes the buffered rows, and the time up to which the streams are to move."""
        self._step = step
        self.lock = threading.RLock()
        """Guards all that a step changes."""
        self._buffer_lock = threading.Lock()
        self._parts: list[JoinedRows] = []
        self._rows, self._now, self._stepped_at = 0, -math.inf, -math.inf
        self._thread = ThreadPoolExecutor(1, "step")
        self._running: Future[None] | None = None
        self._failure: BaseException | None = None

    def add(self, rows: JoinedRows, streams: int) -> None:
        with self._buffer_lock:
            if len(rows):
                self._parts.append(rows)
                self._rows, self._now = self._rows + len(rows), max(self._now, rows.moment.item(-1))
            if len(self._parts) >= _LOOSE_PARTS:
                self._parts = [JoinedRows.concat(self._parts)]
        if self._rows >= min(_ROWS + _ROWS_PER_STREAM * streams, _MOST_ROWS + _FEWEST_PER_STREAM * streams):
            self._start_step()

    def tick(self, now: float, streams: int) -> None:
        with self._buffer_lock:
            self._now = max(self._now, now)
        if now > self._stepped_at + _SECONDS + _SECONDS_PER_STREAM * streams:
            self._start_step()

    @contextmanager
    def caught_up(self) -> Iterator[None]:
        """Wait until the streams have all that was added so far, and hold the lock. It cannot be nested."""
        if self._parts or self._now > self._stepped_at:
            self._thread.submit(self._take_step).result()
        with self.lock:
            # A step that failed half way must stop the writer before it saves the damage.
            if self._failure:
                raise self._failure
            yield

    def _start_step(self) -> None:
        # Waiting for the last step keeps the backlog to one.
        if self._running:
            self._running.result()
        self._running = self._thread.submit(self._take_step)

    def _take_step(self) -> None:
        with self.lock:
            if self._failure:
                raise self._failure
            with self._buffer_lock:
                parts, self._parts, self._rows, self._stepped_at = self._parts, [], 0, self._now
            try:
                self._step(JoinedRows.concat(parts) if parts else NO_ROWS, self._stepped_at)
            except BaseException as error:
                self._failure = error
                raise
