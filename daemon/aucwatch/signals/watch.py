"""The three detectors of one stream."""

from collections.abc import Iterator

from msgspec import Struct, field

from aucsketch.arrays import Floats
from aucsketch.drift.budget import Budget
from aucsketch.drift.change import Change
from aucsketch.drift.level import Level
from aucsketch.drift.reference import Reference
from aucsketch.drift.scores import Scores
from aucsketch.drift.sequential import Sequential
from aucwatch.signals.records import DriftEvent, Signal
from aucwatch.signals.standard import Standard, goal_of
from aucwatch.signals.timeline import Timeline, rfc3339
from aucwatch.streams.stream import StreamKey, StreamUpdate

Found = tuple[int, DriftEvent]
"""With the row of the step that decided it."""


class Watch(Struct):
    """A detector is None until it has something to judge by."""

    pairs: Timeline = field(default_factory=Timeline)
    scored: Timeline = field(default_factory=Timeline)
    budget: Budget = field(default_factory=Budget)
    sequential: Sequential | None = None
    level: Level | None = None
    scores: Scores | None = None

    def firing(self, signal: Signal) -> bool:
        detector: Sequential | Level | Scores | None = getattr(self, signal)
        return detector is not None and detector.firing

    def observe(self, update: StreamUpdate, standard: Standard, learned_at: int, budget: float | Floats) -> list[Found]:
        """`learned_at` is the row of this step that completed the reference, or -1."""
        found: list[Found] = []
        if count := len(update.pairs):
            before = self.pairs.count
            self.pairs.extend(update.pairs.time)
            if reference := standard.reference:
                skipped = int(update.pair_order.searchsorted(learned_at, "right"))
                if skipped < count:
                    changes = self._sequential(update, reference, before, skipped, budget)
                    found += self._dated(update, "sequential", changes, before)
                seen = before if standard.origin == "stated" else before + skipped
                if seen < self.pairs.count:
                    found += self._dated(update, "level", list(self._level(update, reference, seen)), before)
            self.pairs.thin()
        if len(update.scores):
            before, settings = self.scored.count, update.stream.settings
            self.scored.extend(update.score_time)
            if settings.drift.scores:
                self.scores = self.scores or Scores(seen=before)
                changes = self.scores.update(update.scores, update.score_time, goal_of(settings.reference))
                found += self._dated(update, "scores", changes, before)
            self.scored.thin()
        return found

    def reset(self, key: StreamKey, signals: tuple[Signal, ...]) -> Iterator[DriftEvent]:
        """Discard detectors, and close the episodes that they had open."""
        for signal in signals:
            if self.firing(signal):
                timeline = self.scored if signal == "scores" else self.pairs
                yield DriftEvent(*key, signal, "clear", timeline.count, rfc3339(timeline.last), None)
            setattr(self, signal, None)

    def _sequential(
        self, update: StreamUpdate, reference: Reference, before: int, skipped: int, budget: float | Floats
    ) -> list[Change]:
        if reference.fit is None:
            return []
        self.sequential = self.sequential or Sequential(seen=before + skipped)
        drift, score, label = update.stream.settings.drift, update.pairs.score[skipped:], update.pairs.label[skipped:]
        budget = budget if isinstance(budget, float | int) else budget[skipped:]
        return self.sequential.update(score, label, reference.fit, drift.min_drop, budget, drift.dependence)

    def _level(self, update: StreamUpdate, reference: Reference, seen: int) -> Iterator[Change]:
        stream, end = update.stream, self.pairs.count
        level = self.level = self.level or Level()
        # The daemon has no window `all`, and `replay` is to say what the daemon would have done.
        bounded = [spec.name for spec in stream.settings.windows if spec.pairs or spec.seconds]
        windows = {name: stream.windows[name] for name in bounded} or stream.windows
        while (seen := level.next_check(seen)) <= end:
            for name, window in windows.items():
                if level.is_due(name, seen):
                    window.advance(stream.log.end - (end - seen), update.pair_moment.item(seen - end - 1))
            yield from level.check(seen, windows, reference, stream.settings.drift.min_drop)

    def _dated(self, update: StreamUpdate, signal: Signal, changes: list[Change], before: int) -> Iterator[Found]:
        by_score = signal == "scores"
        order, time = (update.score_order, update.score_time) if by_score else (update.pair_order, update.pairs.time)
        for change in changes:
            row = change.event - before - 1
            event = DriftEvent(*update.stream.key, signal, change.kind, change.event, rfc3339(time[row]), None)
            if change.onset is not None:
                timeline = self.scored if by_score else self.pairs
                event.onset_event = max(change.onset, 1)  # A stream can be bad from its start.
                event.onset_time = rfc3339(timeline.near(event.onset_event, change.event))
            event.drop, event.psi = (None, change.size) if by_score else (change.size, None)
            yield int(order[row]), event
