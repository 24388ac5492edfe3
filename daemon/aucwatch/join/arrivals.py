"""Events with ids, from columns to entries. A whole column at a time is several times quicker than row by row."""

import math
from collections.abc import Iterable
from itertools import repeat

import numpy as np

from aucsketch.arrays import Floats, Ints
from aucwatch.clock import Clock
from aucwatch.config.model import Settings
from aucwatch.events import Batch
from aucwatch.join.entries import Label, Prediction
from aucwatch.join.index import keys_of


class Arrivals:
    def __init__(self, batch: Batch, version: Ints, arrival: Floats, clock: Clock) -> None:
        """Every row has an id. `version` is a serial number, or 0 where there is no score."""
        self._batch = batch
        self.ids = [text or "" for text in batch.id or ()]
        self.keys = keys_of(self.ids)
        self.version: list[int] = version.tolist()
        self.models = batch.model.cells()
        self.labelled = np.array([value is not None for value in batch.label.values])[batch.label.codes]
        self._states_time = ~np.isnan(batch.time)
        self._times = np.where(self._states_time, batch.time, math.inf if clock.replaying else arrival).tolist()
        self._arrivals = arrival.tolist()
        self._weights: Iterable[float | None] = repeat(None)
        if batch.weight is not None:
            self._weights = [None if math.isnan(weight) else weight for weight in batch.weight.tolist()]

    def entries(self, settings: Settings) -> list[Prediction | Label]:
        """A pair is given as a label."""
        if self.labelled.all():
            return [*self._as_labels()]
        predictions = self._as_predictions(settings)
        if not self.labelled.any():
            return [*predictions]
        both = zip(self._as_labels(), predictions, self.labelled.tolist(), strict=True)
        return [label if labelled else prediction for label, prediction, labelled in both]

    def as_past_pairs(self) -> list[Prediction]:
        return list(map(Prediction, self.ids, self._times, self._arrivals, self.version, repeat(None)))

    def _as_labels(self) -> Iterable[Label]:
        batch = self._batch
        spellings = [spelling or "" for spelling in batch.label.cells()]
        when = self._times, self._arrivals, repeat(0), self._states_time.tolist()
        return map(Label, self.ids, *when, self.models, batch.version.cells(), spellings, self._weights)

    def _as_predictions(self, settings: Settings) -> Iterable[Prediction]:
        batch, scores = self._batch, self._batch.score.tolist()
        if batch.class_scores:
            scores = [several or one for several, one in zip(batch.class_scores, scores, strict=True)]
        segments: Iterable[dict[str, str | None] | None] = repeat(None)
        if batch.segments:
            cells = {name: column.cells() for name, column in batch.segments.items()}
            by_model = {
                model: [(name, cells[name]) for name in settings.of(model or "").segments if name in cells]
                for model in batch.model.values
            }
            segments = ({name: column[row] for name, column in by_model[m]} for row, m in enumerate(self.models))
        return map(Prediction, self.ids, self._times, self._arrivals, self.version, scores, self._weights, segments)
