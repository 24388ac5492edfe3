"""Pool each window over the replicas that mean the same by it, and say who was left out."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import asdict

from aucsketch.figures import FIGURES, Options
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucwatch.export.figures import WindowFigures, figures_of, table_of, with_reference
from aucwatch.monitor.stream import StreamKey
from aucwatch.pool.drift import PoolDrift
from aucwatch.pool.sketch.format import Contents, Meaning, Model, PairColumns, ScoreCounts, Sketch, WindowKey

T = TypeVar("T", bound=Hashable)

_UNDER_LABELS = ("wait", "release", "missing", "sample")
_FIGURES_OF = {
    "threshold": {"tpr", "fpr", "precision"},
    "max_fpr": {"partial_auc", "partial_auc_raw"},
    "alert_rate": {"recall_at_alert_rate", "precision_at_alert_rate"},
    "scorecard": {"brier", "log_loss", "calibration_error", "calibration_ratio"},
}
"""Settings that only shape some figures. Where they differ, the pairs are pooled and those figures are undefined."""


@dataclass(frozen=True, order=True, slots=True)
class Difference:
    replica: str
    setting: str
    left_out: bool


@dataclass
class PooledWindow(WindowFigures):
    replicas: int
    """How many replicas' windows of this name were merged."""
    differences: list[Difference]
    complete: bool
    binary: bool
    down: bool
    """Whether `level` holds it to be under the reference."""

    @property
    def key(self) -> WindowKey:
        return *self.stream, self.window

    @property
    def label_values(self) -> tuple[str, ...]:
        """The mark is on the series itself, so that no query can show a part without it."""
        return self.key if self.complete else (*self.key, "true")

    def as_json(self) -> dict[str, Any]:
        own = {"partial": not self.complete, "replicas": self.replicas}
        return super().as_json() | own


def merge(sketches: Mapping[str, Sketch], all_replicas: bool, drift: PoolDrift | None = None) -> list[PooledWindow]:
    """`sketches` are by replica, each of a different daemon. Between settings of equal support, the first one's win."""
    keys = dict.fromkeys(key for sketch in sketches.values() for key in sketch.windows)
    drift = drift or PoolDrift()
    return [_pooled(key, sketches, all_replicas, drift) for key in sorted(keys, key=lambda key: key[:3])]


def _pooled(key: WindowKey, sketches: Mapping[str, Sketch], all_replicas: bool, drift: PoolDrift) -> PooledWindow:
    name, version, segment, window = key
    models = {
        replica: model
        for replica, sketch in sketches.items()
        if (model := sketch.header.models.get(name)) and version in model.versions
    }
    holders = {replica: model for replica, model in models.items() if key in sketches[replica].windows}
    meaning, span = _commonest((model.meaning, model.windows[window]) for model in holders.values())

    differences = []
    for replica, model in models.items():
        settings = _differing(model.meaning, meaning)
        if model.windows.get(window) != span:
            settings.append("windows")
        elif replica not in holders and not settings:
            settings += _why_no_stream(segment, model, sketches[replica].header.segments_full)
        if settings:
            holders.pop(replica, None)
            differences += [Difference(replica, setting, left_out=True) for setting in settings]
    withheld = any(sketch.header.catching_up or name in sketch.header.withheld for sketch in sketches.values())
    complete = all_replicas and not differences and not withheld

    wanted = set(FIGURES)
    for setting, figures in _FIGURES_OF.items():
        usual = _commonest(getattr(model, setting) for model in holders.values())
        if odd := [replica for replica, model in holders.items() if getattr(model, setting) != usual]:
            differences += [Difference(replica, setting, left_out=False) for replica in odd]
            wanted -= figures
    parts = [sketches[replica].windows[key] for replica in holders]
    contents, model = _merged(parts), next(iter(holders.values()))
    found, binary = _figures(contents, parts, model, segment, wanted), not model.classes_in(segment)
    if binary and (reference := drift.references.get((name, segment))):
        with_reference(found, reference.auc)
        min_drop = _commonest(model.min_drop for model in holders.values())
        drift.judge(key, table_of(contents), found.get("auc"), min_drop)
    return PooledWindow(
        StreamKey(name, version, segment), window, found, len(parts), differences, complete, binary, key in drift.down
    )


def _commonest(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def _differing(meaning: Meaning, usual: Meaning) -> list[str]:
    """Their config keys."""
    keys = [] if meaning == usual else [key for key, value in asdict(meaning).items() if value != getattr(usual, key)]
    return [f"labels.{key}" if key in _UNDER_LABELS else key for key in keys]


def _why_no_stream(segment: str, model: Model, segments_full: bool) -> list[str]:
    """Nothing, if the replica would have had the stream had it seen an event for it."""
    if not segment or (segment.startswith("class=") and model.meaning.classes):
        return []
    if not model.has_field_of(segment):
        return ["segments"]
    return ["limits.segments"] if segments_full else []


def _merged(parts: list[Contents]) -> ScoreTable | Pairs:
    listings = [part.columns for part in parts if isinstance(part.columns, PairColumns)]
    tables = [_table(part.columns) for part in parts if isinstance(part.columns, ScoreCounts)]
    return _pairs(listings) if listings else ScoreTable.merge(tables)


def _figures(
    contents: ScoreTable | Pairs, parts: list[Contents], model: Model, segment: str, wanted: set[str]
) -> dict[str, float]:
    flipped = model.meaning.higher_score == "negative"
    options = Options(model.max_fpr, model.threshold, flipped, model.alert_rate, model.scorecard)
    figures = figures_of(contents, model.classes_in(segment), options, frozenset(wanted))

    figures["truncated"] = int(any(part.heading.truncated for part in parts))
    if times := [time for part in parts if (time := part.heading.newest_prediction) is not None]:
        figures["newest_prediction_timestamp_seconds"] = max(times)
    return figures


def _table(counts: ScoreCounts) -> ScoreTable:
    positive, negative = counts.positive.astype(np.float64), counts.negative.astype(np.float64)
    return ScoreTable(counts.score, positive, negative, int(positive.sum()), int(negative.sum()))


def _pairs(listings: list[PairColumns]) -> Pairs:
    label = np.concatenate([part.label for part in listings])
    weights = [part.weight for part in listings if part.weight is not None]
    return Pairs(
        np.concatenate([part.score for part in listings]),
        label,
        time=np.broadcast_to(np.nan, len(label)),
        weight=np.concatenate(weights) if weights else None,
    )
