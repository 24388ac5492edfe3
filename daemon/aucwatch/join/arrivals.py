"""Events with ids, from columns to entries. A whole column at a time is several times quicker than row by row."""

import math
from collections.abc import Iterable
from itertools import repeat

import numpy as np

from aucwatch.clock import Clock
from aucwatch.config.model import Settings
from aucwatch.events import Batch
from aucwatch.join.entries import Label, Prediction
from aucwatch.join.index import keys_of
from aucwatch.streams.joined import JoinedRows, unpacked_features


class Arrivals:
    def __init__(self, batch: Batch, rows: JoinedRows, clock: Clock, settings: Settings) -> None:
        """Every event has an id. `rows` has them as scores, with the version 0 where there is none."""
        self._batch, self._rows, self._settings = batch, rows, settings
        self.ids = [text or "" for text in batch.id or ()]
        self.keys = keys_of(self.ids)
        self.version: list[int] = rows.version.tolist()
        self.models = batch.model.cells()
        self.labelled = ~batch.label.among({None}) | (False if batch.replace is None else batch.replace)
        self._states_time = ~np.isnan(batch.time)
        self._times = np.where(self._states_time, batch.time, math.inf if clock.replaying else rows.moment).tolist()
        self._arrivals = rows.moment.tolist()
        self._weights: Iterable[float | None] = repeat(None)
        if batch.weight is not None:
            self._weights = [None if math.isnan(weight) else weight for weight in batch.weight.tolist()]

    def entries(self) -> Iterable[tuple[Prediction | None, Label | None]]:
        """Each event as a prediction, which counts only if it has a score, and as a label, if it has one."""
        labels: Iterable[Label | None] = self._labels() if self.labelled.any() else repeat(None)
        if not self.labelled.all():
            labels = [label if has else None for label, has in zip(labels, self.labelled.tolist(), strict=False)]
        return zip(self.predictions() if any(self.version) else repeat(None), labels, strict=False)

    def predictions(self) -> list[Prediction]:
        batch, rows, scores = self._batch, self._rows, self._batch.score.tolist()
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
        when = self._times, self._arrivals
        return list(map(Prediction, self.ids, *when, self.version, scores, self._weights, segments, features, outcomes))

    def _labels(self) -> Iterable[Label]:
        batch = self._batch
        spellings = [spelling or "" for spelling in batch.label.cells()]
        when = self._times, self._arrivals, repeat(0), self._states_time.tolist()
        rest = self._weights, repeat(None), repeat(False) if batch.replace is None else batch.replace.tolist()
        return map(Label, self.ids, *when, self.models, batch.version.cells(), spellings, *rest)
