"""Each stream's state for each signal: run them, and reset them."""

from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import replace
from typing import Any

from aucsketch.arrays import Floats
from aucwatch.monitor.changes import ChangeTracker, Key
from aucwatch.monitor.signals.episodes import EpisodeLog
from aucwatch.monitor.signals.kinds import SIGNALS, signals_of
from aucwatch.monitor.signals.kinds.protocol import Signal
from aucwatch.monitor.signals.records import DriftEvent, StreamStatus
from aucwatch.monitor.signals.references.book import Learned
from aucwatch.monitor.signals.step import Context, Counters, Found, Step
from aucwatch.monitor.signals.timeline import Timeline, rfc3339
from aucwatch.monitor.stream import StreamKey, StreamUpdate

_BY_SCOPE = {whole_model: signals_of(whole_model) for whole_model in (False, True)}


class Detectors:
    def __init__(self, saved: MutableMapping[str, bytes], episodes: EpisodeLog, context: Context) -> None:
        self._episodes, self._context, self._brief = episodes, context, replace(context, brief=True)
        self.counters = ChangeTracker("stream", Counters, saved)
        self.of = {name: ChangeTracker(name, each.state_type, saved, each.buffers) for name, each in SIGNALS.items()}
        self.deepened: dict[tuple[str, ...], float] = {}
        """The open episodes whose drop has grown, for the caller to take once it has logged their fires."""

    def counters_of(self, update: StreamUpdate) -> Counters:
        if update.key not in self.counters.states:
            # The stream has a past if its signals were off until now.
            past = update.stream.log.end - len(update.pairs) if update.stream else 0
            self.counters.put(update.key, Counters(Timeline(past), Timeline(past)))
        return self.counters.edit(update.key)

    def _enabled(self, key: StreamKey, whole_model: bool) -> Iterator[tuple[ChangeTracker[Any], Signal[Any]]]:
        settings = self._context.catalog.settings.of(key.model)
        for name, signal in _BY_SCOPE[whole_model].items() if settings.drift.enabled else ():
            if signal.enabled(key, settings):
                yield self.of[name], signal

    def observe(self, update: StreamUpdate, learned: Learned, budget: float | Floats) -> Iterator[Found]:
        counters = self.counters_of(update)
        if update.pairs.predicted is not None:
            counters.predicted.count = counters.pairs.count
            counters.predicted.extend(update.pairs.predicted)
        counters.pairs.extend(update.pairs.time)
        counters.scores.extend(update.score_time)
        step = Step(update, counters, self._context, learned, budget)
        for states, signal in self._enabled(update.key, update.stream is None):
            deepest = getattr(state := states.states.get(update.key), "deepest", 0.0)
            state, found = signal.observe(state, step)
            if state is not None:
                states.put(update.key, state)
                if state.firing and getattr(state, "deepest", 0.0) != deepest:
                    self.deepened[(*update.key, signal.name)] = state.deepest
            yield from found
        for timeline in counters.pairs, counters.scores, counters.predicted:
            timeline.thin()

    def look(self, key: StreamKey) -> Iterator[DriftEvent]:
        for states, signal in self._enabled(key, whole_model=True):
            state, events = signal.look(states.states.get(key), key, self._context)
            if state is not None:
                states.put(key, state)
            yield from events

    def status(self, key: StreamKey, whole_model: bool = False, brief: bool = False) -> StreamStatus:
        status, context = StreamStatus({}, None), self._brief if brief else self._context
        for states, signal in self._enabled(key, whole_model):
            state = states.states.get(key)
            if (unarmed := signal.why_unarmed(state, key, context)) and not (state and state.firing):
                status.unarmed[signal.name] = unarmed
            else:
                status.firing[signal.name] = bool(state and state.firing)
        return status

    def keys_of(self, model: str) -> list[Key]:
        return sorted({key for states in (self.counters, *self.of.values()) for key in states.of_model(model)})

    def reset(self, keys: Iterable[Key], names: Iterable[str], cleared_at: float | None = None) -> None:
        """Discard detectors, or with `cleared_at` only their evidence, and close the episodes that they had open."""
        for key in keys:
            for name in names:
                if (state := self.of[name].states.get(key)) is None:
                    continue
                signal, counters = SIGNALS[name], self.counters.states.get(key) or Counters()
                if state.firing:
                    timeline = counters.scores if signal.counts_scores else counters.pairs
                    time = rfc3339(self._context.now if timeline.last is None else timeline.last)
                    self._episodes.add(DriftEvent(*StreamKey(*key), signal.name, "clear", timeline.count, time, None))
                self.of[name].remove(key)
                if cleared_at is not None and (kept := signal.cleared(state, counters, cleared_at)):
                    self.of[name].put(key, kept)

    def reset_stale(self, model: str) -> None:
        settings = self._context.catalog.settings.of(model)
        for name, signal in SIGNALS.items():
            for key in map(StreamKey._make, self.of[name].of_model(model)):
                if not signal.enabled(key, settings) or signal.is_stale(self.of[name].states[key], key, self._context):
                    self.reset([key], [name])

    def remove(self, keys: list[Key]) -> None:
        self.reset(keys, SIGNALS)
        for key in keys:
            self.counters.remove(key)
