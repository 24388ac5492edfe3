"""Events with ids, from columns to entries. A whole column at a time is several times quicker than row by row."""

import math
from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np

from aucsketch.arrays import Flags, Ints
from aucwatch.clock import Clock
from aucwatch.config.model import Settings
from aucwatch.events import Batch
from aucwatch.join.entries import Label, Prediction
from aucwatch.join.index import keys_of
from aucwatch.streams.joined import JoinedRows, unpacked_features


class Arrivals:
    def __init__(self, batch: Batch, rows: JoinedRows, clock: Clock, settings: Settings) -> None:
        """Every event has an id. `rows` has them as scores, with the version 0 where there is none."""
        self.batch, self._rows, self._clock, self._settings = batch, rows, clock, settings
        self.ids = [text or "" for text in batch.id or ()]
        self.keys = keys_of(self.ids)
        self.version: list[int] = rows.version.tolist()
        self.models = batch.model.cells()
        self._replaces = np.zeros(len(batch), np.bool_) if batch.replace is None else batch.replace
        self.labelled = ~batch.label.among({None}) | self._replaces
        self.states_time, self.moments = ~np.isnan(batch.time), rows.moment
        self.times = np.where(self.states_time, batch.time, math.inf if clock.replaying else rows.moment)

    def only(self, events: Ints) -> "Arrivals":
        if len(events) == len(self.ids):
            return self
        return Arrivals(self.batch[events], self._rows[events], self._clock, self._settings)

    def plain_labels(self) -> Flags:
        """The events that are a label alone, and no correction."""
        return self.labelled & ~self._replaces & ~self._rows.version.astype(np.bool_)

    def entries(self) -> Iterable[tuple[Prediction | None, Label | None]]:
        """Each event as a prediction, which counts only if it has a score, and as a label, if it has one."""
        labels: Iterable[Label | None] = self.labels() if self.labelled.any() else repeat(None)
        if not self.labelled.all():
            labels = [label if has else None for label, has in zip(labels, self.labelled.tolist(), strict=False)]
        return zip(self.predictions() if any(self.version) else repeat(None), labels, strict=False)

    def predictions(self) -> list[Prediction]:
        batch, rows, scores = self.batch, self._rows, self.batch.score.tolist()
        if batch.class_scores:
            scores = [several or one for several, one in zip(batch.class_scores, scores, strict=True)]
        segments: Iterable[dict[str, str | None] | None] = repeat(None)
        if batch.segments:
            cells = {name: column.cells() for name, column in batch.segments.items()}
            by_model = {
                model: [(name, cells[name]) for name in self._settings.of(model or "").segments if name in cells]
                for model in batch.model.values
            }
            segments = ({name: column[row] for name, column in by_model[m]} for row, m in enumerate(self.models))
        features = repeat(None) if rows.features is None else unpacked_features(rows.features)
        outcomes = np.where(rows.ends, rows.outcome, None).tolist() if rows.ends.any() else repeat(None)  # type: ignore[call-overload]
        when, weights = (self.times.tolist(), self.moments.tolist()), _weights(batch)
        return list(map(Prediction, self.ids, *when, self.version, scores, weights, segments, features, outcomes))

    def labels(self, events: Ints | None = None, served: Sequence[int] | None = None) -> list[Label]:
        """`served` has, for each of those events, the address of the one entry that its id had."""
        at = slice(None) if events is None else events
        batch = self.batch if events is None else self.batch[events]
        ids, spellings = ([text or "" for text in column] for column in (batch.id or (), batch.label.cells()))
        place, taken_by = (0, repeat(None)) if served is None else (1, ([address] for address in served))
        when = self.times[at].tolist(), self.moments[at].tolist(), repeat(place), self.states_time[at].tolist()
        scope, rest = (batch.model.cells(), batch.version.cells()), (taken_by, self._replaces[at].tolist())
        return list(map(Label, ids, *when, *scope, spellings, _weights(batch), *rest))


def _weights(batch: Batch) -> Iterable[float | None]:
    if batch.weight is None:
        return repeat(None)
    return [None if math.isnan(weight) else weight for weight in batch.weight.tolist()]
