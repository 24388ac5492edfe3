"""One process's queue of encoded events, and the thread that empties it.

Callers only append to a deque. Waiting, sending and logging all happen in the thread, which starts with the first
event and ends when traffic stops: a server that forks its workers before serving has no thread to lose. When
events come faster than they go, a second thread moves them to a temporary file, from which they are sent first.
"""

import logging
import math
import os
import tempfile
import threading
import time
import zlib
from collections import Counter, deque
from dataclasses import dataclass
from typing import IO, NamedTuple

import msgspec

from aucwatch.client import _exit
from aucwatch.client._post import Endpoint

BATCH_EVENTS = 5_000
BATCH_BYTES = 2**20
LINGER = 0.05
"""Short, because a process that a signal ends (as uvicorn's are, just after their last reply) runs no exit hook."""
IDLE = 30.0
SPILL_AT = 20_000
IN_MEMORY, IN_MEMORY_WHILE_SPILLING = 100_000, 500_000
"""The second leaves room for a disk that is slow for a moment."""
SPILL_BYTES = 2**28
"""Compressed."""
BACKLOG_PATIENCE = 10
"""Times `flush_timeout`, if a daemon that was taking a backlog pauses."""
SERVER_ERROR_TRIES = 5
WARN_EVERY = 60.0

log = logging.getLogger("aucwatch.client")


class Stats(NamedTuple):
    sent: int
    waiting: int
    dropped: dict[str, int]


@dataclass
class _Lump:
    """Events that have left the queue. They are in `lines` once they have been read back from the file."""

    events: int
    lines: deque[bytes] | None
    start: int = 0
    size: int = 0


class _SpillFile:
    """It has no name, so nobody else can read it and it goes with the process."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._end = self._unread = 0
        self._lock = threading.Lock()

    def write(self, lines: list[bytes]) -> tuple[int, int]:
        data = zlib.compress(msgspec.msgpack.encode(lines), 1)
        with self._lock:
            if self._end + len(data) > SPILL_BYTES:
                raise OSError("it is full")
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            start = self._file.seek(self._end)
            if self._file.write(data) != len(data):
                raise OSError("the disk is full")
            self._end, self._unread = start + len(data), self._unread + 1
        return start, len(data)

    def read(self, start: int, size: int) -> list[bytes]:
        try:
            with self._lock:
                if self._file is None:
                    raise OSError("it is closed")
                self._file.seek(start)
                data = self._file.read(size)
        finally:
            self.release()
        return msgspec.msgpack.decode(zlib.decompress(data), type=list[bytes])

    def release(self, parts: int = 1) -> None:
        with self._lock:
            self._unread = max(self._unread - parts, 0)
            if self._file and not self._unread:
                self._file.close()
                self._file, self._end = None, 0


class Outbox:
    def __init__(self, endpoint: Endpoint, max_queued: int | None, patience: float) -> None:
        self._endpoint = endpoint
        self._max_queued = math.inf if max_queued is None else max_queued
        self._patience = patience
        self._queue: deque[bytes] = deque()
        self._backlog: deque[_Lump] = deque()
        """Older than all of the queue."""
        self._in_backlog = 0
        self._file = _SpillFile()
        self._spill_problem, self._spill_failed_at = "", -math.inf
        self._spilling = threading.Lock()
        self._running = threading.Lock()
        self._hurry = threading.Event()
        self._closed = self._unauthorized = False
        self._progress = threading.Condition()
        """Guards the counts below. It is never held during I/O."""
        self._taken = self._settled = self._sent = 0
        self._settled_at = -math.inf
        self._dropped: Counter[str] = Counter()
        self._unlogged: dict[str, str] = {}
        self._next_warning: dict[str, float] = {}
        self._logging = threading.RLock()
        _exit.hook_worker()

    def add(self, line: bytes) -> None:
        if self._closed:
            self.refuse("closed", "the client is closed")
        elif (queued := len(self._queue)) + self._in_backlog >= self._max_queued:
            self.refuse("queue_full", "max_queued events are already waiting")
        elif queued >= SPILL_AT and not self._make_room(queued):
            self.refuse("queue_full", f"the temporary file cannot take them: {self._spill_problem or 'it is too slow'}")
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
            return Stats(self._sent, self._reported() - self._settled, dict(self._dropped))

    def flush(self, timeout: float | None, since: float | None = None) -> bool:
        """With no timeout, it waits for as long as events get through."""
        since = time.monotonic() if since is None else since
        if self._queue or self._backlog:
            self._start()
        with self._progress:
            goal = self._reported()
            patience = self._patience * (BACKLOG_PATIENCE if goal - self._settled > BATCH_EVENTS else 1)
            if self._settled < goal:
                self._hurry.set()
            while self._settled < goal:
                end = max(since + self._patience, self._settled_at + patience) if timeout is None else since + timeout
                if not (left := end - time.monotonic()) > 0:
                    return False
                self._progress.wait(min(left, threading.TIMEOUT_MAX))
        return True

    def close(self, timeout: float | None, since: float | None = None) -> None:
        self.flush(timeout, since)
        self._abandon()
        self._hurry.set()
        self._log_drops()

    def _abandon(self) -> None:
        with self._progress:
            self._closed = True
            self._taken, lumps = self._taken + self._in_backlog, len(self._backlog)
            while batch := _cut_batch(self._queue):
                self._taken += len(batch)
            self._backlog.clear()
            self._in_backlog = 0
            reason = "unauthorized" if self._unauthorized else "closed"
            self._drop(self._taken - self._settled, reason, "they were still unsent when the client was closed")
            self._settled = self._taken
            self._progress.notify_all()
        if lumps:
            self._file.release(lumps)

    def _start(self) -> None:
        if self._running.acquire(blocking=False):
            _exit.remember(self.close)
            try:
                threading.Thread(target=self._run, name="aucwatch-client", daemon=True).start()
            except RuntimeError:  # No thread is to be had now. The next event tries again.
                self._running.release()

    def _run(self) -> None:
        try:
            last_work = time.monotonic()
            while not self._closed and time.monotonic() - last_work < IDLE:
                if len(self._queue) + self._in_backlog < BATCH_EVENTS:
                    self._pause(LINGER)
                # All that is due goes out now. What comes meanwhile lingers, to make a fuller batch.
                due = self._reported()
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
        elif self._queue or self._backlog:
            self._start()

    def _reported(self) -> int:
        with self._progress:
            return self._taken + self._in_backlog + len(self._queue)

    def _make_room(self, queued: int) -> bool:
        """Start to spill, and say whether the queue may grow meanwhile."""
        if time.monotonic() >= self._spill_failed_at + 1 and self._spilling.acquire(blocking=False):
            try:
                threading.Thread(target=self._spill, name="aucwatch-spill", daemon=True).start()
            except RuntimeError as error:
                self._spill_problem, self._spill_failed_at = str(error), time.monotonic()
                self._spilling.release()
        return queued < (IN_MEMORY if self._spill_problem else IN_MEMORY_WHILE_SPILLING)

    def _spill(self) -> None:
        """Events leave the queue only once they are in the file, and only those that were not sent meanwhile."""
        try:
            while len(self._queue) >= SPILL_AT:
                with self._progress:
                    first, lines = self._taken + self._in_backlog, list(self._queue)
                start, size = self._file.write(lines)
                with self._progress:
                    events = max(first + len(lines) - self._taken - self._in_backlog, 0)
                    for _ in range(events):
                        self._queue.popleft()
                    self._backlog += [_Lump(events, None, start, size)] * bool(events)
                    self._in_backlog, self._spill_problem = self._in_backlog + events, ""
                if not events:
                    self._file.release()
        except (OSError, MemoryError) as error:
            self._spill_problem, self._spill_failed_at = str(error), time.monotonic()
        finally:
            self._spilling.release()

    def _take(self) -> list[bytes]:
        while True:
            with self._progress:
                lump = self._backlog[0] if self._backlog else None
                if (lines := lump.lines if lump else self._queue) is not None:
                    batch = _cut_batch(lines)
                    self._taken += len(batch)
                    if lump:
                        self._in_backlog -= len(batch)
                        if not lines:
                            self._backlog.popleft()
                    return batch
            assert lump
            self._load(lump)

    def _load(self, lump: _Lump) -> None:
        try:
            lump.lines = deque(self._file.read(lump.start, lump.size)[-lump.events :])
        except (OSError, zlib.error) as error:
            with self._progress:
                if not self._closed:
                    self._backlog.popleft()
                    self._taken, self._in_backlog = self._taken + lump.events, self._in_backlog - lump.events
                    self._settle(lump.events, lump.events, "queue_full", f"the temporary file cannot be read: {error}")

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
                self._settled, self._settled_at = self._settled + events, time.monotonic()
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


def _cut_batch(lines: deque[bytes]) -> list[bytes]:
    batch, room, take = [], BATCH_BYTES, lines.popleft
    for _ in range(min(len(lines), BATCH_EVENTS)):
        batch.append(line := take())
        if (room := room - len(line)) <= 0:
            break
    return batch
