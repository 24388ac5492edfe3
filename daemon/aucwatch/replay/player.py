"""Apply events to an engine whose clock is their own time."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from aucwatch.clock import Clock
from aucwatch.commit.recorder import Recorder
from aucwatch.commit.store import Store
from aucwatch.commit.submission import Receipt, Submission
from aucwatch.config.model import DAY, HOUR, Config
from aucwatch.config.values import ALL
from aucwatch.decode import Checked
from aucwatch.events import Batch
from aucwatch.export.view import View
from aucwatch.monitor.commands import Configure
from aucwatch.replay.ordering import Events
from aucwatch.replay.terminal import Bar
from aucwatch.service.references import ReferenceFiles

if TYPE_CHECKING:
    from aucwatch.page import Timelines


class Sampler(NamedTuple):
    """Looks at the engine at each multiple of `step` seconds, and at the end."""

    step: float
    look: Callable[[float], None]


class Player:
    def __init__(
        self, config: Config, store: Store, events: Events, timeline: "Timelines | None", files: ReferenceFiles
    ) -> None:
        self._timeline, self._until_sample, self._looked = timeline, 1, -math.inf
        self._store, self._events, self.engine = store, events, store.engine
        self._recorder = Recorder(store, float)
        self.engine.notices.warn = lambda _: None  # `events` tells of rejections, by file, and the summary of the rest.
        self.engine.ledger.keeps_all = True
        models = config.settings.every_model
        self._by_period = any(ALL not in model.windows or model.watches_early for model in models)
        self._period = HOUR if any(model.watches_early and model.labels.period == "hour" for model in models) else DAY
        self.engine.signals.episodes.keeps_all = True
        self._recorder.execute(Configure(-math.inf, config.settings, files))

    def play_untimed(self, bar: Bar) -> None:
        clock = Clock(-math.inf, replaying=True)
        for checked in self._events.untimed(bar):
            if isinstance(checked, Checked):
                self._submit(checked, clock)
            else:
                self._play(checked, clock)

    def play_timed(self, end: float, samplers: Sequence[Sampler], bar: Bar) -> None:
        looks = heapq.merge(*(_looks(sampler, self._events.first, end) for sampler in samplers), key=lambda at: at[0])
        due = next(looks, None)
        for batch in self._cut_by_period(self._events.timed()) if self._by_period else self._events.timed():
            start = 0
            while due and due[0] < batch.time[-1]:
                stop = int(batch.time.searchsorted(due[0], "right"))
                if stop > start:
                    self._apply(batch[start:stop], bar)
                self._look(*due)
                start, due = stop, next(looks, None)
            self._apply(batch[start:] if start else batch, bar)
        while due:
            self._look(*due)
            due = next(looks, None)
        self._pass_time(end, look=True)

    def _cut_by_period(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Cohorts are judged and idle streams retire between batches, so none may reach into another day or hour."""
        for batch in batches:
            starts = [0, *(np.flatnonzero(np.diff(batch.time // self._period)) + 1).tolist()]
            for start, stop in zip(starts, [*starts[1:], len(batch)], strict=True):
                yield batch[start:stop]

    def _apply(self, batch: Batch, bar: Bar) -> None:
        if self._by_period and (period := batch.time.item(0) // self._period * self._period) > self._looked:
            self._looked = period
            self._pass_time(math.nextafter(period, -math.inf), look=True)
        self._play(batch)
        bar.advance(len(batch))

    def _play(self, batch: Batch, clock: Clock | None = None) -> None:
        """In parts, between which the timeline takes its samples."""
        while len(batch):
            cut = self._until_sample if self._timeline and self._until_sample < len(batch) else None
            part, batch = (batch, batch[:0]) if cut is None else (batch[:cut], batch[cut:])
            # More events of this last instant may follow, and a wait that ends then must still take them.
            now = part.time.item(-1)
            until_now = Clock(now, watermark=math.nextafter(now, -math.inf), replaying=True)
            self._events.note_refusals(self._submit(Checked(part, [len(part)], [[]], []), clock or until_now).errors)
            self._until_sample -= len(part)
            if self._timeline and self._until_sample <= 0:
                self._timeline.sample(View(self.engine))
                self._until_sample = self._timeline.stride(self.engine, self._events.timed_count)

    def _look(self, now: float, look: Callable[[float], None]) -> None:
        self._pass_time(now)
        look(now)

    def _pass_time(self, now: float, look: bool = False) -> None:
        self._recorder.tick(Clock(now, replaying=True), look)

    def _submit(self, checked: Checked, clock: Clock) -> Receipt:
        (receipt,) = self._recorder.record([Submission("", checked)], clock)
        # All that a checkpoint does here is to move held ids to disk.
        if self._store.checkpoint_due and self.engine.ledger.held:
            self._store.checkpoint()
        return receipt


def _looks(sampler: Sampler, first: float, end: float) -> Iterator[tuple[float, Callable[[float], None]]]:
    if first <= end:
        for number in range(math.ceil(first / sampler.step), math.ceil(end / sampler.step)):
            yield number * sampler.step, sampler.look
    yield end, sampler.look
