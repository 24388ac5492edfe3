"""One process's queue of encoded events, and the thread that empties it.

Callers only append to a deque. Waiting, sending and logging all happen in the thread, which starts with the first
event and ends when traffic stops: a server that forks its workers before serving has no thread to lose.
"""

import logging
import os
import threading
import time
from collections import Counter, deque
from typing import NamedTuple

from aucwatch.client import _exit
from aucwatch.client._post import Endpoint

BATCH_EVENTS = 5_000
BATCH_BYTES = 2**20
LINGER = 0.05
"""Short, because a process that a signal ends (as uvicorn's are, just after their last reply) runs no exit hook."""
IDLE = 30.0
SERVER_ERROR_TRIES = 5
WARN_EVERY = 60.0

log = logging.getLogger("aucwatch.client")


class Stats(NamedTuple):
    sent: int
    waiting: int
    dropped: dict[str, int]


class Outbox:
    def __init__(self, endpoint: Endpoint, max_queued: int, exit_timeout: float) -> None:
        self._endpoint = endpoint
        self._max_queued = max_queued
        self._exit_timeout = exit_timeout
        self._queue: deque[bytes] = deque()
        self._running = threading.Lock()
        self._hurry = threading.Event()
        self._closed = self._unauthorized = False
        self._progress = threading.Condition()
        """Guards the counts below. It is never held during I/O."""
        self._taken = self._settled = self._sent = 0
        self._dropped: Counter[str] = Counter()
        self._unlogged: dict[str, str] = {}
        self._next_warning: dict[str, float] = {}
        self._logging = threading.RLock()
        _exit.hook_worker()

    def add(self, line: bytes) -> None:
        if self._closed:
            self.refuse("closed", "the client is closed")
        elif len(self._queue) >= self._max_queued:
            self.refuse("queue_full", "max_queued events are already waiting")
        else:
            self._queue.append(line)
            if not self._running.locked():
                self._start()

    def refuse(self, reason: str, cause: str) -> None:
        self._drop(1, reason, cause)
        if not self._closed:
            self._start()

    def stats(self) -> Stats:
        with self._progress:
            return Stats(self._sent, self._taken - self._settled + len(self._queue), dict(self._dropped))

    def flush(self, timeout: float) -> bool:
        if self._queue:
            self._start()
        with self._progress:
            goal = self._taken + len(self._queue)
            if self._settled < goal:
                self._hurry.set()
            return self._progress.wait_for(lambda: self._settled >= goal, min(timeout, threading.TIMEOUT_MAX))

    def close(self, timeout: float) -> None:
        self.flush(timeout)
        self._abandon()
        self._hurry.set()
        self._log_drops()

    def _abandon(self) -> None:
        with self._progress:
            self._closed = True
            while self._take():
                pass
            reason = "unauthorized" if self._unauthorized else "closed"
            self._drop(self._taken - self._settled, reason, "they were still unsent when the client was closed")
            self._settled = self._taken
            self._progress.notify_all()

    def _start(self) -> None:
        if self._running.acquire(blocking=False):
            _exit.remember(self.close, self._exit_timeout)
            try:
                threading.Thread(target=self._run, name="aucwatch-client", daemon=True).start()
            except RuntimeError:  # No thread is to be had now. The next event tries again.
                self._running.release()

    def _run(self) -> None:
        try:
            last_work = time.monotonic()
            while not self._closed and time.monotonic() - last_work < IDLE:
                if len(self._queue) < BATCH_EVENTS:
                    self._pause(LINGER)
                # All that is due goes out now. What comes meanwhile lingers, to make a fuller batch.
                due = self._taken + len(self._queue)
                while self._taken < due and (batch := self._take()):
                    self._send(batch)
                    last_work = time.monotonic()
                self._log_drops()
        finally:
            _exit.forget(self.close)
            self._running.release()
        # An event may have slipped in as this thread was ending.
        if self._closed:
            self._abandon()
        elif self._queue:
            self._start()

    def _take(self) -> list[bytes]:
        batch: list[bytes] = []
        room, take = BATCH_BYTES, self._queue.popleft
        with self._progress:
            for _ in range(min(len(self._queue), BATCH_EVENTS)):
                batch.append(line := take())
                if (room := room - len(line)) <= 0:
                    break
            self._taken += len(batch)
        return batch

    def _send(self, batch: list[bytes]) -> None:
        """Try until the daemon takes the batch, or refuses it for good."""
        server_errors = 0
        for answer in self._endpoint.retry(b"\n".join([*batch, b""]), os.urandom(16).hex(), self._pause):
            status = answer.status or 0
            server_errors += status == 500
            self._unauthorized = answer.unauthorized
            if answer.rejected is not None:
                return self._settle(len(batch), min(answer.rejected, len(batch)), "rejected", answer.cause)
            if status == 413 and len(batch) > 1:
                self._send(batch[: len(batch) // 2])
                return self._send(batch[len(batch) // 2 :])
            # A batch that keeps making the daemon fail must not hold up those behind it.
            if self._closed or not (answer.may_pass or answer.unauthorized) or server_errors == SERVER_ERROR_TRIES:
                reason = "too_large" if status == 413 else "refused"
                return self._settle(len(batch), len(batch), reason, answer.cause)
            if self._may_warn("retry"):
                log.warning("cannot deliver to aucwatch at %s (%s); will retry", self._endpoint.name, answer.cause)
            self._log_drops()
        return None

    def _pause(self, seconds: float) -> bool:
        """True if a flush cut it short."""
        hurried = self._hurry.wait(seconds)
        self._hurry.clear()
        return hurried

    def _settle(self, events: int, dropped: int, reason: str, cause: str) -> None:
        with self._progress:
            if not self._closed:
                self._sent += events - dropped
                self._settled += events
                self._drop(dropped, reason, cause)
                self._progress.notify_all()

    def _drop(self, events: int, reason: str, cause: str) -> None:
        if events:
            with self._progress:
                self._dropped[reason] += events
                self._unlogged[reason] = cause

    def _log_drops(self) -> None:
        # Held to the end, so that `close` cannot return while the other thread has yet to log the last drops.
        with self._logging:
            with self._progress:
                due = [reason for reason in self._unlogged if self._closed or self._may_warn(reason)]
                lines = [(self._dropped[reason], reason, self._unlogged.pop(reason)) for reason in due]
            for line in lines:
                log.warning("%d events for aucwatch dropped so far as %s: %s", *line)

    def _may_warn(self, topic: str) -> bool:
        now = time.monotonic()
        if due := now >= self._next_warning.get(topic, now):
            self._next_warning[topic] = now + WARN_EVERY
        return due
