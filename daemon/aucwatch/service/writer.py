"""The one thread that changes state. Deliveries that queue up during a commit all go into the next."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from aucwatch.config.model import Settings
from aucwatch.decode import RawBatch
from aucwatch.engine.commands import Command
from aucwatch.errors import Failure, WritesRefused
from aucwatch.service.memory import give_back_memory
from aucwatch.service.recorder import Delivery, Recorder
from aucwatch.sources.intake import Receipt

log = logging.getLogger(__name__)

T = TypeVar("T")

_TICK_SECONDS = 0.25
_TRIM_SECONDS = 5.0
_GROUP_EVENTS = 50_000

Job = tuple[Delivery | Callable[[], Any], Future[Any]]


class Writer:
    """Is the `Intake` of every source. The queue needs no bound, as each sender waits for its answer."""

    def __init__(self, recorder: Recorder, on_crash: Callable[[Exception], None]) -> None:
        self.recorder = recorder
        self._on_crash = on_crash
        self._jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._in_hand: list[Job] = []
        self._admission = threading.Lock()
        self._open = True
        self._thread = threading.Thread(target=self._run, name="writer")
        self._thread.start()

    def submit(self, delivery: Delivery) -> Future[Receipt]:
        return self._enqueue(delivery)

    def call(self, work: Callable[[], T]) -> Future[T]:
        """Run something in the writer's thread, between commits."""
        return self._enqueue(work)

    def execute(self, command: Command) -> Future[None]:
        return self.call(lambda: self.recorder.execute(command))

    def stop(self) -> None:
        """Finish what is queued, and leave a checkpoint so that the next start is quick."""
        with self._admission:
            self._open = False
            self._jobs.put((lambda: None, Future()))
        self._thread.join()

    @property
    def settings(self) -> Settings:
        return self.recorder.engine.settings

    def positions(self, source: str) -> dict[str, bytes]:
        return self.call(lambda: self.recorder.store.positions(source)).result()

    def deliver(
        self,
        source: str,
        raw_batches: Sequence[RawBatch],
        positions: Mapping[str, bytes | None],
        place: str | None = None,
    ) -> Receipt:
        moved = {(source, name): position for name, position in positions.items()}
        return self.submit(Delivery(place or source, raw_batches, moved)).result()

    def report_backlog(self, source: str, reached: float | None) -> None:
        if reached is None:
            self.recorder.backlogs.pop(source, None)
        else:
            self.recorder.backlogs[source] = reached

    def _enqueue(self, work: Delivery | Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        # A sender that hangs up cannot take its write back.
        future.set_running_or_notify_cancel()
        with self._admission:
            if not self._open:
                raise WritesRefused("the daemon is stopping")
            self._jobs.put((work, future))
        return future

    def _run(self) -> None:
        try:
            next_tick = next_trim = time.monotonic()
            while self._open or not self._jobs.empty():
                self._take_jobs(max(0.0, next_tick - time.monotonic()))
                self._do_jobs()
                if time.monotonic() >= next_tick:
                    self.recorder.tick()
                    next_tick = time.monotonic() + _TICK_SECONDS
                self.recorder.tidy()
                if time.monotonic() >= next_trim:
                    give_back_memory()
                    next_trim = time.monotonic() + _TRIM_SECONDS
            with suppress(WritesRefused):
                self.recorder.store.checkpoint()
        except Exception as error:
            # Memory may now differ from the journal. Stopping without a checkpoint loses nothing acknowledged.
            with self._admission:
                self._open = False
            while not self._jobs.empty():
                self._in_hand.append(self._jobs.get())
            for _, future in self._in_hand:
                if not future.done():
                    future.set_exception(WritesRefused("the daemon has failed, and is stopping"))
            self._on_crash(error)

    def _take_jobs(self, timeout: float) -> None:
        """Deliveries up to a bound, and at most one call, which comes last."""
        self._in_hand, events = [], 0
        with suppress(queue.Empty):
            while events < _GROUP_EVENTS:
                job = self._jobs.get(not self._in_hand, timeout)
                self._in_hand.append(job)
                if not isinstance(job[0], Delivery):
                    return
                events += sum(map(len, job[0].raw_batches)) + 1

    def _do_jobs(self) -> None:
        deliveries = [(work, future) for work, future in self._in_hand if isinstance(work, Delivery)]
        if deliveries:
            try:
                receipts = self.recorder.record([delivery for delivery, _ in deliveries])
            except WritesRefused as error:
                for _, future in deliveries:
                    future.set_exception(WritesRefused(*error.args))
            else:
                for (_, future), receipt in zip(deliveries, receipts, strict=True):
                    future.set_result(receipt)
        for work, future in self._in_hand[len(deliveries) :]:
            try:
                future.set_result(work())  # type: ignore[operator]
            except Failure as error:
                future.set_exception(error)
