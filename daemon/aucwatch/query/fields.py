"""What can be filtered and grouped by. A field gives each prediction a key, which is 0 if it has no value."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from aucsketch.arrays import Flags, Keys
from aucsketch.features.binning import MISSING, OTHER, UNBINNED, Binning
from aucwatch.config.values import is_number, shown
from aucwatch.errors import ConfigError
from aucwatch.history.snapshot import Predictions, Snapshot, field_hashes
from aucwatch.monitor.signals.references.features import FeatureReference
from aucwatch.query.question import listed, unknown


class Field(Protocol):
    def keys(self, predictions: Predictions) -> Keys: ...

    def texts(self, predictions: Predictions) -> Sequence[str | None]: ...

    def keys_for(self, text: str) -> list[int]:
        """Those that a filter's value stands for."""


def among(keys: Keys, wanted: Sequence[int]) -> Flags:
    return keys == wanted[0] if len(wanted) == 1 else np.isin(keys, np.array(wanted, np.uint64), kind="sort")


class Kept:
    """A segment field, a tag or the group."""

    def __init__(self, name: str) -> None:
        self._name = name

    def keys(self, predictions: Predictions) -> Keys:
        return field_hashes(predictions.field(self._name))

    def texts(self, predictions: Predictions) -> list[str | None]:
        return [word.decode() or None for word in predictions.field(self._name).tolist()]

    def keys_for(self, text: str) -> list[int]:
        return [field_hashes(np.array([text.encode(errors="replace")])).item()]


class Versions:
    def __init__(self, snapshot: Snapshot) -> None:
        self._model, self._names = snapshot.model, snapshot.versions

    def keys(self, predictions: Predictions) -> Keys:
        return predictions.version.astype(np.uint64)

    def texts(self, predictions: Predictions) -> list[str]:
        return [self._names.get(serial, "") for serial in predictions.version.tolist()]

    def keys_for(self, text: str) -> list[int]:
        if not (serials := [serial for serial, name in self._names.items() if name == text]):
            newest_first = list(reversed(list(self._names.values())))
            raise unknown(f"version of {shown(self._model)} called", text, newest_first)
        return serials


class Bins:
    """A feature. Its key is its bin plus one."""

    UNKNOWN = UNBINNED + 1

    def __init__(self, name: str, reference: FeatureReference | None) -> None:
        self._name, self._reference = name, reference
        self._names: dict[int, str | None] = {self.UNKNOWN: "(not binned)", 0: None}
        if reference:
            self._place = list(reference.monitor.names).index(name)
            self._binning = reference.monitor.binnings[self._place]
            self._names = dict(enumerate(_bin_names(self._binning), 1)) | self._names
            self._names |= {OTHER + 1: "(other)"} if self._binning.kind == "category" else {}

    def keys(self, predictions: Predictions) -> Keys:
        if self._reference is None:
            return np.full(len(predictions), self.UNKNOWN, np.uint64)
        bins = self._reference.codes(predictions.features, len(predictions))[:, self._place].astype(np.uint64)
        return np.where(bins == MISSING, 0, bins + 1)

    def texts(self, predictions: Predictions) -> list[str | None]:
        return [self._names[key] for key in self.keys(predictions).tolist()]

    def keys_for(self, text: str) -> list[int]:
        """A bin's name, or any value in it."""
        if named := [key for key, name in self._names.items() if (name or "") == text]:
            return named
        if self._reference:
            number = np.array([float(text) if is_number(text) else np.nan])
            if (found := int(self._binning.bin(number, ([text], np.zeros(1, np.int32)))[0])) < OTHER:
                return [found + 1]
        names = listed([name for name in self._names.values() if name])
        raise ConfigError(f"the feature {shown(self._name)} has no bin for {shown(text)}; {names}")


def _bin_names(binning: Binning) -> list[str]:
    if binning.kind == "category":
        # A text is kept only as its hash, but a number as itself.
        return [
            f"{number:.15g}" if number == 0 or (1e-6 <= abs(number) < 1e15 and round(number, 6) == number) else f"#{n}"
            for n, number in enumerate(np.frombuffer(binning.table).tolist(), 1)
        ]
    edges = np.frombuffer(binning.table).tolist()
    # An edge just past another closes a bin of one value.
    after = [False, *(np.nextafter(edges[:-1], np.inf) == edges[1:]).tolist()]
    values = [edges[place - is_after] for place, is_after in enumerate(after)]
    digits = next(each for each in range(4, 18) if len({f"{value:.{each}g}" for value in values}) == len(set(values)))
    texts = [f"{float(f'{value:.{digits}g}'):.{max(digits, 12)}g}" for value in values]
    between = [
        texts[high] if after[high] else f"{'>' * after[high - 1]}{texts[high - 1]} to <{texts[high]}"
        for high in range(1, len(edges))
    ]
    return [f"<{texts[0]}", *between, f">{'' if after[-1] else '='}{texts[-1]}"]
