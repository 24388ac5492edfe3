"""Play a history that `replay` has read into an engine whose clock is the events' own time."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from aucwatch.clock import Clock
from aucwatch.config.model import DAY, HOUR, ModelSettings
from aucwatch.config.values import ALL
from aucwatch.export.view import View
from aucwatch.history.snapshot import Snapshot
from aucwatch.monitor.commands import Tick
from aucwatch.monitor.engine import Engine
from aucwatch.monitor.joined import ABSENT, PENDING, JoinedRows
from aucwatch.monitor.playback import AT_ONCE, Playback
from aucwatch.monitor.waits import Cursor
from aucwatch.replay.terminal import Bar

if TYPE_CHECKING:
    from aucwatch.page import Timelines


class Sampler(NamedTuple):
    """Looks at the engine at each multiple of `step` seconds, and at the end."""

    step: float
    look: Callable[[float], None]


class Player:
    def __init__(self, engine: Engine, models: Sequence[str], end: float, timeline: "Timelines | None") -> None:
        """The engine has its history and its settings, and follows no model."""
        self.engine, self._end, self._timeline, self._until_sample = engine, end, timeline, 1
        snapshots, settings = [engine.history.snapshot(model) for model in models], engine.settings
        self._playbacks = [_playback(each, settings.of(each.model), end) for each in snapshots]
        self._early = [each for each in snapshots if settings.of(each.model).watches_early]
        self._snapshots, self._events = snapshots, engine.totals.accepted
        # Cohorts are judged and idle streams retire between days. Each look reads every cohort, so even hourly ones
        # get only about twenty in a wait.
        labels = [settings.of(each.model).labels for each in self._early]
        longest = min((each.wait / 20 for each in labels if each.period == "hour"), default=DAY)
        self._period = next((hours * HOUR for hours in (24, 12, 6, 3) if hours * HOUR <= longest), HOUR)
        self._by_period = bool(self._early) or any(
            ALL not in settings.of(each.model).windows and (len(each.versions) > 1 or settings.of(each.model).segments)
            for each in snapshots
        )

    def play(self, first: float, samplers: Sequence[Sampler], bar: Bar) -> None:
        totals, final = self.engine.totals, replace(self.engine.totals)
        totals.pairs = totals.predictions = totals.labels = 0  # So that the counters rise with time.
        self._play_until(-math.inf, bar)
        for moment, look in heapq.merge(*(_looks(each, first, self._end) for each in samplers), key=lambda at: at[0]):
            self._pass_until(moment, bar)
            look(moment)
        self._pass_until(self._end, bar)
        self.engine.catch_up()
        totals.pairs, totals.predictions, totals.labels = final.pairs, final.predictions, final.labels
        self._look(self._snapshots, self._end, math.inf)
        self.engine.warn()

    def _pass_until(self, moment: float, bar: Bar) -> None:
        while self._by_period:
            coming = min((at for each in self._playbacks if (at := each.next) is not None), default=math.inf)
            if coming > moment:
                break
            if (start := coming // self._period * self._period) > self.engine.now > -math.inf:
                self.engine.apply(Tick(Clock(last := math.nextafter(start, -math.inf))))
                self._look(self._early, last, last)
            self._play_until(min(moment, math.nextafter(start + self._period, -math.inf)), bar)
        self._play_until(moment, bar)
        self.engine.apply(Tick(Clock(moment)))

    def _look(self, snapshots: Sequence[Snapshot], now: float, as_of: float) -> None:
        def look() -> None:
            self.engine.cohorts.as_of = as_of
            self.engine.monitor.look(snapshots, now, math.inf)

        if snapshots:
            self.engine.steps.then(look).result()

    def _play_until(self, moment: float, bar: Bar) -> None:
        """In parts, between which the timeline takes its samples."""
        while playing := [each for each in self._playbacks if (at := each.next) is not None and at <= moment]:
            most = min(self._until_sample, AT_ONCE) if self._timeline else AT_ONCE
            # All models share one clock, so none may run ahead of another's next part.
            until = min(moment, *(each.after(-(-most // len(playing))) for each in playing))
            if parts := [part for each in playing for part in islice(each.until(until, most), 1)]:
                joined = JoinedRows.concat(parts)
                self._apply(joined[joined.moment.argsort(kind="stable")] if len(parts) > 1 else joined)
                bar.advance(len(joined))
        if moment < math.inf:
            self.engine.cohorts.as_of = moment

    def _apply(self, joined: JoinedRows) -> None:
        engine, begins = self.engine, joined.before == ABSENT
        engine.steps.add([joined], -math.inf, len(engine.catalog.streams))
        engine.totals.pairs += (pairs := int(np.count_nonzero(begins & (joined.after != PENDING))))
        engine.totals.predictions += int(np.count_nonzero(begins)) - pairs
        engine.totals.labels += 0 if joined.delay is None else int(np.count_nonzero(~np.isnan(joined.delay)))
        engine.progress.now = max(engine.now, joined.moment.item(-1))
        self._until_sample -= len(joined)
        if self._timeline and self._until_sample <= 0:
            engine.cohorts.as_of = engine.now
            self._timeline.sample(View(engine))
            self._until_sample = self._timeline.stride(engine, self._events)
            if engine.now == -math.inf:  # Events with no time get no samples by the clock.
                self._until_sample = min(self._until_sample, self._events // 120 + 1)


def _playback(snapshot: Snapshot, settings: ModelSettings, end: float) -> Playback:
    reached = min(end, snapshot.labelled_until(settings.labels, end))
    return Playback(snapshot, settings, Cursor(reached, snapshot.predictions.end * settings.labels.waits_end), end)


def _looks(sampler: Sampler, first: float, end: float) -> Iterator[tuple[float, Callable[[float], None]]]:
    if first <= end:
        for number in range(math.ceil(first / sampler.step), math.ceil(end / sampler.step)):
            yield number * sampler.step, sampler.look
    yield end, sampler.look
