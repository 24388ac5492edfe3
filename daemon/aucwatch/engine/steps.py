"""Gather flows into steps, and take each step on a second thread while the next events are decoded and synced.

Each stream costs some time in each step, however few rows it gets, so steps are made large. Where they are cut
changes no result, and a reader first takes whatever has gathered.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from aucwatch.streams.joined import JoinedRows

_ROWS = 60_000
_ROWS_PER_STREAM = 100
_LOOSE_FLOWS = 500


class StepBuffer:
    def __init__(self, step: Callable[[JoinedRows], None]) -> None:
        self._step = step
        self.lock = threading.RLock()
        """Guards all that a step changes."""
        self._parts: list[JoinedRows] = []
        self._rows = 0
        self._flows_lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "stepper")
        self._stepping: Future[None] | None = None
        self._failure: BaseException | None = None

    def add(self, joined: JoinedRows, streams: int) -> None:
        with self._flows_lock:
            self._parts += [joined] if len(joined) else []
            self._rows += len(joined)
            if len(self._parts) >= _LOOSE_FLOWS:
                self._parts = [JoinedRows.concat(self._parts)]
        if self._rows >= _ROWS + _ROWS_PER_STREAM * streams:
            # Waiting for the last step keeps the backlog to one.
            if self._stepping:
                self._stepping.result()
            self._stepping = self._thread.submit(self._catch_up)

    @contextmanager
    def caught_up(self) -> Iterator[None]:
        with self.lock:
            self._catch_up()
            yield

    def _catch_up(self) -> None:
        with self.lock:
            # A step that failed half way, in any thread, must stop the writer before it saves the damage.
            if self._failure:
                raise self._failure
            with self._flows_lock:
                parts, self._parts, self._rows = self._parts, [], 0
            try:
                if parts:
                    self._step(JoinedRows.concat(parts))
            except BaseException as error:
                self._failure = error
                raise
