"""The rows of a reference that came as a file or an upload, so that any slice of it can be looked at later."""

import math
from collections.abc import Mapping, MutableMapping

import numpy as np
from msgspec import Struct

from aucwatch.config.model import ModelSettings
from aucwatch.events import NO_OUTCOME, Batch, Texts, outcomes
from aucwatch.history.snapshot import FIELD, Snapshot, words_of
from aucwatch.history.table import Part, PartLimits, Table
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.changes import ChangeTracker
from aucwatch.monitor.signals.records import Origin
from aucwatch.monitor.signals.references.features import FeatureReference, FeatureReferences

MOST_PAIRS = 100_000
"""Of more, a random sample is kept."""


class SuppliedRows(Struct):
    """No id is kept, and of the features only their bins."""

    score: np.ndarray
    outcome: np.ndarray
    weight: np.ndarray
    fields: dict[str, Texts]
    features: np.ndarray | None

    @staticmethod
    def of(batch: Batch, settings: ModelSettings, bins: FeatureReference | None) -> "SuppliedRows | None":
        """None if it has no field to tell slices by."""
        fields = [name for name in settings.kept_fields if name in batch.segments]
        bins = bins if all(each.name in batch.features for each in settings.features) else None
        outcome = batch.label.numbered(outcomes(settings), NO_OUTCOME)
        widths = 0 if batch.class_scores is None else np.count_nonzero(~np.isnan(batch.class_scores), axis=1)
        rows = np.flatnonzero((outcome >= 0) & ~np.isnan(batch.score) & (widths == len(settings.classes or ())))
        if not len(rows) or not (fields or bins):
            return None
        batch = batch[rows := np.sort(np.random.default_rng(0).permutation(rows)[:MOST_PAIRS])]
        return SuppliedRows(
            np.array(batch.class_scores) if settings.classes else batch.score,
            outcome[rows],
            np.ones(len(rows)) if batch.weight is None else np.nan_to_num(batch.weight, nan=1.0),
            {name: Texts.of(batch.segments[name].cells()) for name in fields},
            bins.pack(batch.features).view(np.uint8) if bins else None,
        )

    def as_history(self, model: str) -> Snapshot:
        count = len(self.outcome)
        columns = {"time": np.full(count, math.nan), "version": np.ones(count, np.uint32), "weight": self.weight}
        columns |= {"score" if self.score.ndim == 1 else "classes": self.score, "meaning": self.outcome + 1}
        columns |= {FIELD + name: words_of(texts) for name, texts in self.fields.items()}
        if self.features is not None:
            columns["features"] = self.features.view(f"S{len(self.features) // count}")
        table, _ = Table().appended(columns, 0, lambda record: Part(record, None), PartLimits(2**62, count, math.inf))
        meanings = tuple(("", outcome) for outcome in (NO_OUTCOME, *range(int(self.outcome.max()) + 1)))
        return Snapshot(model, table, versions={1: ""}, meanings=meanings)


class ReferenceRows:
    def __init__(self, catalog: Catalog, features: FeatureReferences, saved: MutableMapping[str, bytes]) -> None:
        self._catalog, self._features = catalog, features
        self.files = ChangeTracker("file-rows", SuppliedRows, saved)
        self.uploads = ChangeTracker("uploaded-rows", SuppliedRows, saved)

    def of(self, model: str, origin: Origin) -> SuppliedRows | None:
        files = self.files.states
        if origin == "file":
            return files.get((model,) if model in self._catalog.settings.models or (model,) in files else ())
        return self.uploads.states.get((model,)) if origin == "uploaded" else None

    def read_files(self, files: Mapping[str | None, Batch]) -> None:
        """After the features have read them."""
        settings = self._catalog.settings
        for stale in list(self.files.states) if files else ():
            self.files.remove(stale)
        for owner, batch in files.items():
            key, of = ((), settings.defaults) if owner is None else ((owner,), settings.of(owner))
            if found := SuppliedRows.of(batch, of, self._features.files.states.get(key)):
                self.files.put(key, found)

    def upload(self, model: str, batch: Batch | None) -> None:
        if batch is not None and (
            found := SuppliedRows.of(batch, self._catalog.settings.of(model), self._features.of(model))
        ):
            self.uploads.put((model,), found)
        else:
            self.uploads.remove((model,))
