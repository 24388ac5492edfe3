"""The one thread that runs the recorder: a job at a time, and a tick four times a second."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from aucwatch.commit.memory import give_back_memory
from aucwatch.commit.recorder import Recorder
from aucwatch.commit.submission import Receipt, Submission
from aucwatch.commit.watermark import Progress
from aucwatch.config.model import Settings
from aucwatch.errors import Failure, WritesRefused
from aucwatch.monitor.commands import Command
from aucwatch.priority import going_first

T = TypeVar("T")

_TICK_SECONDS = 0.25
_CHORE_SECONDS = 0.005
_TRIM_SECONDS = 5.0


class Writer:
    """The queue needs no bound, as each sender waits for its answer."""

    def __init__(self, recorder: Recorder, on_crash: Callable[[Exception], None]) -> None:
        self.recorder = recorder
        self._on_crash = on_crash
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._admission = threading.Lock()
        self._open = True
        self._thread = threading.Thread(target=self._run, name="writer")
        self._thread.start()

    def submit(self, submissions: Sequence[Submission]) -> Future[list[Receipt]]:
        return self.call(lambda: self.recorder.record(submissions))

    def execute(self, command: Command) -> Future[None]:
        return self.call(lambda: self.recorder.execute(command))

    def call(self, work: Callable[[], T]) -> Future[T]:
        """Run something in the writer's thread, between commits."""
        future: Future[T] = Future()
        # A sender that hangs up cannot take its write back.
        future.set_running_or_notify_cancel()
        with self._admission:
            if not self._open:
                raise WritesRefused("the daemon is stopping")
            self._jobs.put((work, future))
        return future

    @property
    def settings(self) -> Settings:
        return self.recorder.engine.settings

    def positions(self, source: str) -> dict[str, bytes]:
        """How far the source had read, as stored with its last submission."""
        return self.call(lambda: self.recorder.store.positions(source)).result()

    def former_positions(self, prefix: str) -> dict[tuple[str, str], bytes]:
        """Those of the sources with such a name that are no longer configured."""

        def read() -> dict[tuple[str, str], bytes]:
            store, running = self.recorder.store, self.recorder.sources
            former = (source for source in store.sources(prefix) if source not in running)
            return {(source, name): data for source in former for name, data in store.positions(source).items()}

        return self.call(read).result()

    def report_progress(self, source: str, progress: Progress) -> None:
        self.recorder.sources[source] = progress

    def stop(self) -> None:
        """Finish what is queued, and leave a checkpoint so that the next start is quick."""
        with self._admission:
            self._open = False
            self._jobs.put((lambda: None, Future()))
        self._thread.join()

    def _run(self) -> None:
        try:
            next_tick = next_chore = next_trim = time.monotonic()
            while self._open or not self._jobs.empty():
                idle = _CHORE_SECONDS if self.recorder.has_chores else max(0.0, next_tick - time.monotonic())
                self._do_job(idle)
                with going_first():
                    if (began := time.monotonic()) >= next_tick:
                        self.recorder.tick()
                        next_tick = time.monotonic() + _TICK_SECONDS
                    if began >= next_chore:
                        self.recorder.do_chores()
                # Writes that queued behind that get as long as it took.
                next_chore = max(next_chore, 2 * time.monotonic() - began)
                if time.monotonic() >= next_trim:
                    give_back_memory()
                    next_trim = time.monotonic() + _TRIM_SECONDS
            self.recorder.recomputes.close()
            with suppress(WritesRefused):
                self.recorder.store.checkpoint()
        except Exception as error:
            # Memory may now differ from the journal. Stopping without a checkpoint loses nothing acknowledged.
            with self._admission:
                self._open = False
            while not self._jobs.empty():
                self._jobs.get()[1].set_exception(WritesRefused("the daemon has failed, and is stopping"))
            self.recorder.recomputes.close()
            self._on_crash(error)

    def _do_job(self, timeout: float) -> None:
        try:
            work, future = self._jobs.get(timeout=timeout)
        except queue.Empty:
            return
        try:
            with going_first():
                future.set_result(work())
        except Failure as error:
            future.set_exception(error)
        except Exception:
            future.set_exception(WritesRefused("the daemon has failed, and is stopping"))
            raise
