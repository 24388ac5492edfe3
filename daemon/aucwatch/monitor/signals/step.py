"""What a signal is given."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec import Struct, field

from aucsketch.arrays import Floats
from aucsketch.drift.budget import Budget
from aucsketch.drift.change import Change
from aucsketch.drift.reference import Reference
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.cohorts import Cohorts
from aucwatch.monitor.signals.records import DriftEvent, Unarmed
from aucwatch.monitor.signals.references.book import Learned, References
from aucwatch.monitor.signals.references.features import FeatureReferences
from aucwatch.monitor.signals.timeline import Timeline, rfc3339
from aucwatch.monitor.stream import StreamUpdate

Found = tuple[int, DriftEvent]
"""With the row of the step that decided it."""


class Counters(Struct):
    """What all the signals of a stream share."""

    pairs: Timeline = field(default_factory=Timeline)
    scores: Timeline = field(default_factory=Timeline)
    budget: Budget = field(default_factory=Budget)
    predicted: Timeline = field(default_factory=Timeline)
    """When the pairs were scored, where that differs from their own time."""


@dataclass(slots=True)
class Context:
    catalog: Catalog
    references: References
    features: FeatureReferences
    cohorts: Cohorts
    now: float = -math.inf
    """The time of the last look."""
    brief: bool = False
    """Whether it is enough to know that a signal is unarmed. To say why, and until when, takes far longer."""

    def absent_champion(self, model: str) -> Unarmed | None:
        """The model as a whole is its champion alone, so without that there is nothing to judge."""
        champion = self.catalog.settings.of(model).champion
        if champion is None or self.catalog.version(model, champion):
            return None
        return Unarmed(f"its champion, version {champion!r}, has sent no prediction or has retired")


@dataclass(slots=True)
class Step:
    """One stream's part of a step. Its counters include it already."""

    update: StreamUpdate
    counters: Counters
    context: Context
    learned: Learned
    budget: float | Floats
    """Pairs per false alarm: one number, or one for each pair."""

    @property
    def pairs_before(self) -> int:
        return self.counters.pairs.count - len(self.update.pairs)

    @property
    def scores_before(self) -> int:
        return self.counters.scores.count - len(self.update.scores)

    def pairs_through(self, row: float) -> int:
        """How many of the step's pairs came by that row."""
        return int(self.update.pair_order.searchsorted(row, "right"))

    def by_reference(self, first_row: float = 0) -> Iterator[tuple[slice, Reference]]:
        """The step's pairs from a row on, in runs that each have one reference."""
        eras = self.context.references.eras(self.update.key, self.learned)
        starts = [self.pairs_through(max(since, first_row - 1)) for since, _ in eras]
        for (_, reference), start, stop in zip(eras, starts, [*starts[1:], len(self.update.pairs)], strict=True):
            if reference and start < stop:
                yield slice(start, stop), reference

    def budget_of(self, rows: slice) -> float | Floats:
        return self.budget if isinstance(self.budget, float | int) else self.budget[rows]

    def found(self, signal: str, change: Change, counts_scores: bool = False, row: int | None = None) -> Found:
        """A detector's change as a dated event, with its size as the drop. By default its own event decided it."""
        update, counters = self.update, self.counters
        timeline, order, times, before = (
            (counters.scores, update.score_order, update.score_time, self.scores_before)
            if counts_scores
            else (counters.pairs, update.pair_order, update.pairs.time, self.pairs_before)
        )
        row = int(order[change.event - before - 1]) if row is None else row
        own = len(order) and order[at := min(int(order.searchsorted(row)), len(order) - 1)] == row
        time = times[at] if own else update.pairs.time[update.pair_order.searchsorted(row)]
        event = DriftEvent(*update.key, signal, change.kind, change.event, rfc3339(time), None, drop=change.size)
        if change.onset is not None:
            event.onset_event = onset = max(change.onset, 1)  # A stream can be bad from its start.
            event.onset_time = rfc3339(timeline.near(onset, change.event))
            scored = None if counts_scores else rfc3339(counters.predicted.near(onset, change.event))
            event.onset_scored_time = scored or event.onset_time
        return row, event
