"""Put features in their bins before the journal, so that no raw value of live traffic is stored."""

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import groups
from aucsketch.features.binning import SAMPLE
from aucwatch.config.model import Feature
from aucwatch.events import Batch, FeatureColumn, Texts
from aucwatch.monitor.engine import Engine
from aucwatch.monitor.signals.references.features import FeatureReference

Columns = dict[str, FeatureColumn]


class Binner:
    """A model's first predictions are the sample that its bins come from. It is held in memory only."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._samples: dict[tuple[str, tuple[Feature, ...]], list[Columns]] = {}

    def bin(self, batch: Batch, learned: dict[str, FeatureReference]) -> NDArray[np.bytes_] | None:
        """Takes the raw features out of the batch. Bins that are new, for this commit, are added to `learned`."""
        raw, batch.features, packed = batch.features, {}, None
        if not any(model.features for model in self._engine.settings.every_model):
            return None
        scored = np.flatnonzero(~np.isnan(batch.score))
        models = Texts.concat([batch.model])  # This makes the values distinct.
        for code, at in groups(models.codes[scored]):
            model, rows = models.values[code] or "", scored[at]
            if not (settings := self._engine.settings.of(model)).features or not settings.drift.enabled:
                continue
            pick = slice(None) if len(rows) == len(batch) else rows
            columns = {
                each.name: raw[each.name][pick] if each.name in raw else FeatureColumn.missing(len(rows))
                for each in settings.features
            }
            if reference := self._engine.signals.features.of(model):
                self._samples.pop((model, settings.features), None)
            elif not (reference := learned.get(model)):
                if (used := self._sample(model, columns, len(rows), learned)) is None:
                    continue
                reference, rows = learned[model], rows[used:]
                columns = {name: column[used:] for name, column in columns.items()}
            own = reference.pack(columns)
            packed = np.zeros(len(batch), own.dtype) if packed is None else packed.astype(max(packed.dtype, own.dtype))
            packed[rows] = own
        return packed

    def _sample(self, model: str, columns: Columns, rows: int, learned: dict[str, FeatureReference]) -> int | None:
        """If these rows complete the sample, how many of them it took."""
        settings = self._engine.settings.of(model)
        if (model, settings.features) not in self._samples and len(
            self._samples
        ) >= self._engine.settings.limits.versions:
            return None
        parts = self._samples.setdefault((model, settings.features), [])
        wanted = SAMPLE - sum(len(next(iter(part.values())).numbers) for part in parts)
        parts.append({name: _compact(column[:wanted]) for name, column in columns.items()})
        parts[:] = [{name: FeatureColumn.concat([part[name] for part in parts]) for name in columns}]
        if rows < wanted:
            return None
        learned[model] = FeatureReference.of(settings, parts[0])
        return wanted


def _compact(column: FeatureColumn) -> FeatureColumn:
    """A slice still lists every text of its batch."""
    return FeatureColumn(column.numbers, column.texts and Texts.of(column.texts.cells()))
