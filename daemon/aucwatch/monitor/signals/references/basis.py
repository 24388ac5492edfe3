"""Where one model's references come from: the config, a file, and the version that they are learned from."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from aucsketch.drift.reference import Reference
from aucwatch.config.model import ModelSettings, ReferenceSpec, Settings
from aucwatch.events import Batch
from aucwatch.monitor.changes import Key
from aucwatch.monitor.joined import binary_pairs_by_segment
from aucwatch.monitor.signals.references.state import ReferenceState
from aucwatch.monitor.stream import StreamUpdate
from aucwatch.monitor.version import SUPERSEDED_AFTER

T = TypeVar("T")


def bare(reference: Reference) -> Reference:
    """Without the large parts, which a reference stored in format 1 also lacks."""
    return replace(reference, calibration=None, baseline=None)


class Basis(Struct, frozen=True):
    """All that the config says about a model's references. When it changes, they are made anew."""

    spec: ReferenceSpec
    from_file: dict[str, Reference]
    enabled: bool
    higher_score: str
    weighted: bool
    classes: tuple[str, ...] | None = None

    @staticmethod
    def of(settings: ModelSettings, from_file: dict[str, Reference]) -> "Basis":
        meaning = settings.higher_score, settings.weighted, settings.classes
        return Basis(
            settings.reference,
            {segment: bare(each) for segment, each in from_file.items()},
            settings.drift.enabled,
            *meaning,
        )

    def states(self, settings: ModelSettings, from_file: dict[str, Reference]) -> dict[str, ReferenceState]:
        """Those that need no traffic. A stated AUC is the whole stream's: its segments and classes have their own."""
        if not self.enabled:
            return {}
        if self.spec.auc is not None and settings.classes is None:
            return {"": ReferenceState("stated", Reference(self.spec.auc))}
        return {segment: ReferenceState("file", reference) for segment, reference in from_file.items()}


class Term(NamedTuple):
    """The references learn from one version over a range of a step's rows."""

    version: str
    start: int
    stop: float


class ReferenceVersion(Struct):
    """It is the first version seen, until a pair comes that another scored an hour after this one's last score.

    Waiting for that pair lets a superseded version go on while its labels, which may lag by weeks, still come first.
    """

    version: str | None = None
    last_scored: dict[str, float] = {}

    def terms(self, updates: Mapping[str, StreamUpdate]) -> Iterator[Term]:
        """`updates` has, for each version in the step, an update with all of its rows."""
        if self.version is None:
            self.version = min(updates, key=lambda version: _first_row(updates[version]))
        start = 0
        while handover := self._handover(self.version, updates, start):
            yield Term(self.version, start, handover[0])
            start, self.version = handover
        yield Term(self.version, start, math.inf)
        for version, update in updates.items():
            latest = float(np.fmax.reduce(update.score_time, initial=self.last_scored.get(version, -math.inf)))
            self.last_scored[version] = latest

    def forget(self, version: str) -> None:
        self.last_scored.pop(version, None)
        if self.version == version:
            self.version = None

    def _handover(self, current: str, updates: Mapping[str, StreamUpdate], start: int) -> tuple[int, str] | None:
        siblings = {version: update for version, update in updates.items() if version != current and len(update.pairs)}
        if not siblings:
            return None
        own = updates.get(current)
        order, time = (own.score_order, own.score_time) if own else (np.empty(0, np.int64), np.empty(0))
        latest = np.fmax.accumulate(np.concatenate([[self.last_scored.get(current, -math.inf)], time]))
        found = []
        for version, update in siblings.items():
            scored = latest[order.searchsorted(update.pair_order)]
            later = update.pairs.prediction_time >= scored + SUPERSEDED_AFTER
            if len(rows := update.pair_order[later & (update.pair_order >= start)]):
                found.append((int(rows[0]), version))
        return min(found, default=None)


def _first_row(update: StreamUpdate) -> int:
    return int(min([*update.score_order[:1], *update.pair_order[:1]]))


class ModelState(Struct):
    basis: Basis
    source: ReferenceVersion = field(default_factory=ReferenceVersion)
    set_at: float = 0.0
    """When the reference was last put or deleted."""
    first_version: str | None = None
    """Since the reference was set. One from a file is taken to be on this version's scale."""
    sole_version: str | None = None
    """The only version that has released pairs."""
    mixed: bool = False
    """More than one has."""
    cohorts_since: float = 0.0
    """`early` learns from the cohorts that start after this time."""
    out_of_time: bool = False
    """Rows without times have come sorted, so no such rows are watched."""


def file_for(files: Mapping[Key, T], settings: Settings, model: str) -> T | None:
    """What `reference.file` gave a model, or else every model that it does not name."""
    found = files.get((model,) if model in settings.models or (model,) in files else ())
    return found if settings.of(model).reference.file else None


def references_of(batch: Batch, settings: ModelSettings) -> dict[str, Reference]:
    """By segment, for those with two pairs of each class."""
    found = {
        segment: Reference.from_pairs(pairs.score, pairs.label, pairs.weight)
        for segment, pairs in binary_pairs_by_segment(batch, settings).items()
        if len(pairs)
    }
    return {segment: reference for segment, reference in found.items() if reference}
