"""Events with ids, from columns to entries. A whole column at a time is several times quicker than row by row."""

import math
from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np

from aucsketch.arrays import Flags, Ints, Keys
from aucwatch.clock import Clock
from aucwatch.config.model import Settings
from aucwatch.events import Batch, Texts
from aucwatch.history.cells import Columns
from aucwatch.history.entries import Label, Prediction
from aucwatch.monitor.joined import JoinedRows, unpacked_features

_NONE = repeat(None)


class Arrivals:
    def __init__(self, batch: Batch, rows: JoinedRows, clock: Clock, settings: Settings) -> None:
        """Every event has an id. `rows` has them as scores, with their keys, and the version 0 where there is none."""
        self.batch, self._rows, self._clock, self._settings = batch, rows, clock, settings
        self.ids = np.fromiter(batch.id or (), object, len(batch))
        self.keys: Keys = rows.key
        self.version = rows.version
        self._replaces = np.zeros(len(batch), np.bool_) if batch.replace is None else batch.replace
        self.labelled = ~batch.label.among({None}) | self._replaces
        self.states_time, self.moments = ~np.isnan(batch.time), rows.moment
        self.times = np.where(self.states_time, batch.time, math.inf if clock.replaying else rows.moment)

    def only(self, events: Ints) -> "Arrivals":
        """`events` is in order."""
        if len(events) == len(self.ids):
            return self
        return Arrivals(self.batch[events], self._rows[events], self._clock, self._settings)

    def alone(self) -> Flags:
        """The events whose key no other has."""
        keys = np.sort(self.keys)
        repeated = keys[1:][keys[1:] == keys[:-1]]
        return ~np.isin(self.keys, repeated)

    def plain_labels(self) -> Flags:
        """The events that are a label alone, and no correction."""
        return self.labelled & ~self._replaces & ~self.version.astype(np.bool_)

    def entries(self) -> Iterable[tuple[Prediction | None, Label | None]]:
        """Each event as a prediction, which counts only if it has a score, and as a label, if it has one."""
        labels: Iterable[Label | None] = repeat(None)
        if self.labelled.any():
            labels = map(Label, *self.label_columns(repeat(0), repeat(None)))
            labels = [label if has else None for label, has in zip(labels, self.labelled.tolist(), strict=True)]
        predictions = map(Prediction, *self.prediction_columns()) if self.version.any() else repeat(None)
        return zip(predictions, labels, strict=False)

    def prediction_columns(self) -> Columns:
        batch, rows, scores = self.batch, self._rows, self.batch.score.tolist()
        if batch.class_scores:
            scores = [several or one for several, one in zip(batch.class_scores, scores, strict=True)]
        segments: Iterable[dict[str, str | None] | None] = _NONE
        if batch.segments:
            cells = {name: column.cells() for name, column in batch.segments.items()}
            by_model = {
                model: [(name, cells[name]) for name in self._settings.of(model or "").segments if name in cells]
                for model in batch.model.values
            }
            models = enumerate(batch.model.cells())
            segments = ({name: column[row] for name, column in by_model[model]} for row, model in models)
        features = _NONE if rows.features is None else unpacked_features(rows.features)
        outcomes = np.where(rows.ends, rows.outcome, None).tolist() if rows.ends.any() else _NONE  # type: ignore[call-overload]
        columns = [
            *self._first_columns(),
            self.version.tolist(),
            scores,
            weights_of(batch),
            segments,
            features,
            outcomes,
        ]
        while columns[-1] is _NONE:
            columns.pop()
        return columns

    def label_columns(self, place: Iterable[int], served: Iterable[tuple[int] | None]) -> Columns:
        batch = self.batch
        spellings = Texts([text or "" for text in batch.label.values], batch.label.codes)
        columns = [*self._first_columns(), place, self.states_time.tolist()]
        columns += [*map(_cells, (batch.model, batch.version, spellings)), weights_of(batch), served]
        return [*columns, self._replaces.tolist()] if self._replaces.any() else columns

    def _first_columns(self) -> list[Iterable[Any]]:
        return [self.batch.id or (), self.times.tolist(), self.moments.tolist()]


def _cells(column: Texts) -> Iterable[str | None]:
    return (
        repeat(column.values[0]) if len(column.values) == 1 else np.array(column.values, object)[column.codes].tolist()
    )


def weights_of(batch: Batch) -> Iterable[float | None]:
    if batch.weight is None:
        return _NONE
    return [None if math.isnan(weight) else weight for weight in batch.weight.tolist()]
