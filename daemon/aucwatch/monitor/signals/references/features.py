"""The bins of each model's features and, where a file or an upload gives one, their reference."""

import logging
from collections.abc import Mapping, MutableMapping

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from aucsketch.features.binning import UNBINNED, WIDTH, Binning, Codes
from aucsketch.features.monitor import FEWEST, Features
from aucwatch.codec import encode
from aucwatch.config.model import Feature, ModelSettings
from aucwatch.events import Batch, FeatureColumn, outcomes
from aucwatch.monitor.catalog import Catalog
from aucwatch.monitor.changes import ChangeTracker
from aucwatch.monitor.signals.references.basis import file_for

log = logging.getLogger(__name__)

NO_BINS = "Only its missing share is watched. Once it is sent, DELETE /v1/reference has its bins learned anew."
ALL_OTHER = "Only its missing share is watched. If it is a number, send it without quotes."


class FeatureReference(Struct):
    features: tuple[Feature, ...]
    monitor: Features
    """As it starts out."""
    digest: int
    uploaded: bool = False

    @staticmethod
    def of(
        settings: ModelSettings, columns: Mapping[str, FeatureColumn], rows: Batch | None = None
    ) -> "FeatureReference":
        """Bins from a sample. With `rows`, the sample is theirs, and they are the reference too."""
        binnings = {each.name: Binning.of(*_cells(columns[each.name]), each.kind) for each in settings.features}
        for name, binning in binnings.items():
            if binning.values and not binning.tells_apart:
                log.warning("the feature %r is read as a category, but no value of it is common. %s", name, ALL_OTHER)
            elif rows is not None and not binning.values:
                log.warning("the reference has no value of the feature %r, so only its missing share is watched", name)
        monitor = Features.learning(binnings)
        if rows is not None:
            label = rows.label.numbered(outcomes(settings), 0) == 1
            monitor = Features.from_rows(binnings, _binned(binnings, columns), None if settings.classes else label)
        return FeatureReference(settings.features, monitor, xxh3_64_intdigest(encode(monitor)))

    @property
    def never_seen(self) -> list[str]:
        return [name for name, bins in zip(self.monitor.names, self.monitor.binnings, strict=True) if not bins.values]

    @property
    def generation(self) -> int:
        """A byte that no bin has. It goes with each row, since the bins may change while a prediction waits."""
        return WIDTH + self.digest % (UNBINNED - WIDTH)

    def pack(self, columns: Mapping[str, FeatureColumn]) -> NDArray[np.bytes_]:
        codes = _binned(dict(zip(self.monitor.names, self.monitor.binnings, strict=True)), columns)
        rows = np.column_stack([codes, np.full(len(codes), self.generation, np.uint8)])
        return rows.view(f"S{rows.shape[1]}").ravel()

    def codes(self, packed: NDArray[np.bytes_] | None, count: int) -> Codes:
        width = len(self.features) + 1
        rows = (
            (np.zeros(count, "S1") if packed is None else packed).astype(f"S{width}").view(np.uint8).reshape(-1, width)
        )
        rows[rows[:, -1] != self.generation] = UNBINNED
        return rows[:, :-1]


def _cells(column: FeatureColumn) -> tuple[NDArray[np.float64], tuple[list[str | None], NDArray[np.int32]] | None]:
    return column.numbers, (column.texts.values, column.texts.codes) if column.texts else None


def _binned(binnings: Mapping[str, Binning], columns: Mapping[str, FeatureColumn]) -> Codes:
    return np.column_stack([binning.bin(*_cells(columns[name])) for name, binning in binnings.items()])


class FeatureReferences:
    """Only commands change these, so the writer may read them without the lock."""

    def __init__(self, catalog: Catalog, saved: MutableMapping[str, bytes]) -> None:
        self._catalog = catalog
        self.files = ChangeTracker("file-features", FeatureReference, saved)
        self.own = ChangeTracker("own-features", FeatureReference, saved)

    def of(self, model: str) -> FeatureReference | None:
        settings, own = self._catalog.settings, self.own.states.get((model,))
        found = own if own and own.uploaded else file_for(self.files.states, settings, model) or own
        return found if found and found.features == settings.of(model).features else None

    def read_files(self, files: Mapping[str | None, Batch]) -> None:
        settings = self._catalog.settings
        for stale in list(self.files.states) if files else ():
            self.files.remove(stale)
        for owner, batch in files.items():
            if found := _from_rows(settings.defaults if owner is None else settings.of(owner), batch):
                self.files.put(() if owner is None else (owner,), found)

    def upload(self, model: str, batch: Batch | None) -> None:
        """None: go back to the file's, or learn anew. An upload without the features leaves them as they are."""
        if batch is None:
            self.own.remove((model,))
        elif found := _from_rows(self._catalog.settings.of(model), batch):
            found.uploaded = True
            self.own.put((model,), found)


def _from_rows(settings: ModelSettings, batch: Batch) -> FeatureReference | None:
    if not settings.features or len(batch) < FEWEST:
        return None
    if lacking := [each.name for each in settings.features if each.name not in batch.features]:
        log.warning("the reference has no feature %r, so all features take theirs from live traffic", lacking[0])
        return None
    return FeatureReference.of(settings, batch.features, batch)
