"""Each stream's state for each signal: run them, date what they find, and reset them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct, field

from aucsketch.arrays import Floats
from aucsketch.drift.budget import Budget
from aucsketch.drift.change import Change
from aucwatch.config.model import ModelSettings
from aucwatch.signals.changes import ChangeTracker, Key
from aucwatch.signals.episodes import EpisodeLog
from aucwatch.signals.kinds import SIGNALS
from aucwatch.signals.kinds.protocol import Signal, Step
from aucwatch.signals.records import DriftEvent, StreamStatus
from aucwatch.signals.references.state import ReferenceState
from aucwatch.signals.timeline import Timeline, rfc3339
from aucwatch.streams.stream import StreamKey, StreamUpdate

Found = tuple[int, DriftEvent]
"""With the row of the step that decided it."""


class Counters(Struct):
    pairs: Timeline = field(default_factory=Timeline)
    scores: Timeline = field(default_factory=Timeline)
    budget: Budget = field(default_factory=Budget)


class Detectors:
    def __init__(self, saved: Mapping[str, bytes], episodes: EpisodeLog) -> None:
        self._episodes = episodes
        self.counters = ChangeTracker("stream", Counters, saved)
        self.of = {name: ChangeTracker(name, each.state_type, saved, each.buffers) for name, each in SIGNALS.items()}

    def counters_of(self, update: StreamUpdate) -> Counters:
        if (key := update.stream.key) not in self.counters.states:
            # The stream has a past if its signals were off until now.
            past = update.stream.log.end - len(update.pairs)
            self.counters.put(key, Counters(Timeline(past), Timeline(past)))
        return self.counters.edit(key)

    def observe(
        self, update: StreamUpdate, reference: ReferenceState, learned_at: int, budget: float | Floats
    ) -> Iterator[Found]:
        """`learned_at` is the row of this step that completed the reference, or -1."""
        key, counters = update.stream.key, self.counters_of(update)
        for by_score, timeline, order, time in (
            (False, counters.pairs, update.pair_order, update.pairs.time),
            (True, counters.scores, update.score_order, update.score_time),
        ):
            if not len(order):
                continue
            step = Step(update, reference, timeline.count, int(order.searchsorted(learned_at, "right")), budget)
            timeline.extend(time)
            for name, signal in SIGNALS.items():
                if signal.counts_scores == by_score and signal.enabled(update.stream.settings):
                    state, changes = signal.observe(self.of[name].states.get(key), step)
                    if state is not None:
                        self.of[name].put(key, state)
                    for change in changes:
                        row = change.event - step.before - 1
                        yield int(order[row]), _dated(key, signal, change, time[row], timeline)
            timeline.thin()

    def reset(self, keys: Iterable[Key], names: Iterable[str]) -> None:
        """Discard detectors, and close the episodes that they had open."""
        for key in keys:
            for name in names:
                if (state := self.of[name].states.get(key)) and state.firing:
                    counters = self.counters.states[key]
                    timeline = counters.scores if SIGNALS[name].counts_scores else counters.pairs
                    stream = StreamKey(*key)
                    self._episodes.add(DriftEvent(*stream, name, "clear", timeline.count, rfc3339(timeline.last), None))
                self.of[name].remove(key)

    def remove(self, keys: list[Key]) -> None:
        self.reset(keys, SIGNALS)
        for key in keys:
            self.counters.remove(key)

    def status(self, key: StreamKey, reference: ReferenceState, settings: ModelSettings) -> StreamStatus:
        states = {name: tracker.states.get(key) for name, tracker in self.of.items()}
        armed = [name for name, each in SIGNALS.items() if not each.why_unarmed(states[name], reference, settings)]
        firing = {name: bool(state and state.firing) for name, state in states.items() if name in armed}
        return StreamStatus(firing, getattr(states["scores"], "psi", None))


def _dated(key: StreamKey, signal: Signal[Any], change: Change, time: float, timeline: Timeline) -> DriftEvent:
    event = DriftEvent(*key, signal.name, change.kind, change.event, rfc3339(time), None)
    if change.onset is not None:
        event.onset_event = max(change.onset, 1)  # A stream can be bad from its start.
        event.onset_time = rfc3339(timeline.near(event.onset_event, change.event))
    event.drop, event.psi = (change.size, None) if signal.needs_reference else (None, change.size)
    return event
