"""Buffer joined rows into steps, and take each step on a second thread while the writer syncs the next events.

Each stream costs some time in each step, however few rows it gets, so steps are made large. Where they are cut
changes no result. So a reader may ask for a step at any moment, and wait for it.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from aucwatch.monitor.joined import NO_ROWS, JoinedRows
from aucwatch.priority import MANY

_ROWS, _ROWS_PER_STREAM = 57_000, 3_000
_MOST_ROWS, _FEWEST_PER_STREAM = 160_000, 100
"""A step's rows take memory, and a reader waits for them. So steps stop growing until streams get very few each."""
_SCORES_A_ROW = 10
"""So many class scores take the memory of a row."""
_SECONDS, _SECONDS_PER_STREAM = 1.0, 0.002
_LOOSE_PARTS = 500
_MOST_QUEUED = 6
_SPARE_PER_STREAM, _MOST_SPARE = 400, 500_000
"""Rows that may gather behind a slow step before the writer waits for it."""

T = TypeVar("T")


def step_rows(streams: int) -> int:
    return min(_ROWS + _ROWS_PER_STREAM * streams, _MOST_ROWS + _FEWEST_PER_STREAM * streams)


def in_steps(parts: Iterable[JoinedRows], streams: Sized) -> Iterator[JoinedRows]:
    """For a recompute, whose streams grow in number as it goes. Parts are joined only where streams are many."""
    held = list[JoinedRows]()
    for rows in parts:
        held.append(rows)
        if len(streams) <= MANY or sum(map(_size, held)) >= min(step_rows(len(streams)), _MOST_SPARE):
            rows, held = JoinedRows.concat(held), []
            yield rows
    if held:
        yield JoinedRows.concat(held)


def _size(rows: JoinedRows) -> int:
    return len(rows) + (0 if rows.class_scores is None else rows.class_scores.size // _SCORES_A_ROW)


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
        self._latest: deque[Future[None]] = deque(maxlen=_MOST_QUEUED)
        self._failure: BaseException | None = None

    def add(self, parts: Iterable[JoinedRows], now: float, streams: int) -> None:
        """These are all the rows up to `now`."""
        with self._buffer_lock:
            self._now = max(self._now, now)
            for rows in filter(len, parts):
                self._parts.append(rows)
                self._rows += _size(rows)
                self._now = max(self._now, rows.moment.item(-1))
            if len(self._parts) >= _LOOSE_PARTS:
                self._parts = [JoinedRows.concat(self._parts)]
        is_full = self._rows >= step_rows(streams)
        if is_full or now > self._stepped_at + _SECONDS + _SECONDS_PER_STREAM * streams:
            self._start_step(streams)

    def set_back(self, now: float) -> None:
        with self._buffer_lock:
            self._now = self._stepped_at = now

    def then(self, work: Callable[[], T]) -> Future[T]:
        """Do something on the step thread, once it has all that was added so far and nothing later."""
        if len(self._latest) == _MOST_QUEUED:
            self._latest[0].result()
        with self._buffer_lock:
            parts, self._parts, self._rows = self._parts, [], 0
            moves, self._stepped_at = self._now > self._stepped_at, self._now
            # The queue must not keep the work's result, which may be large.
            result = Future[T]()
            self._latest.append(self._thread.submit(self._take_step, parts, moves, self._now, work, result))
        return result

    @contextmanager
    def caught_up(self) -> Iterator[None]:
        """Wait until the streams have all that was added so far, and hold the lock. It cannot be nested."""
        with self._buffer_lock:
            behind = self._parts or self._now > self._stepped_at or self._is_busy()
        if behind:
            self.then(lambda: None).result()
        with self.lock:
            # A step that failed half way must stop the writer before it saves the damage.
            if self._failure:
                raise self._failure
            yield

    def _is_busy(self) -> bool:
        return bool(self._latest) and not self._latest[-1].done()

    def _start_step(self, streams: int) -> None:
        if self._is_busy() and self._rows < min(_ROWS + _SPARE_PER_STREAM * streams, _MOST_SPARE):
            return
        # Waiting for the last step keeps the backlog to one.
        if self._latest:
            self._latest[-1].result()
        self.then(lambda: None)

    def _take_step(
        self, parts: list[JoinedRows], moves: bool, now: float, work: Callable[[], T], result: Future[T]
    ) -> None:
        with self.lock:
            try:
                if self._failure:
                    raise self._failure
                if parts or moves:
                    rows = JoinedRows.concat(parts) if parts else NO_ROWS
                    parts.clear()
                    self._step(rows, now)
                result.set_result(work())
            except BaseException as error:
                self._failure = error
                result.set_exception(error)
                raise
