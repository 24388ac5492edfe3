"""A daemon's side of pooling: its windows as a sketch.

The engine is held only while windows are copied, a few at a time, so each window is as of its own moment.
"""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from msgspec.structs import replace

from aucwatch.config.model import ModelSettings
from aucwatch.export.view import UNNAMED, View
from aucwatch.monitor.stream import Stream
from aucwatch.pool.sketch.encode import encode
from aucwatch.pool.sketch.format import (
    Contents,
    Header,
    Heading,
    Joins,
    Meaning,
    Model,
    ModelReference,
    PairColumns,
    ScoreCounts,
    Span,
)


def sketch_pieces(
    look: Callable[[], View], daemon: str, release: str, from_kafka: Callable[[str], bool] = lambda _: False
) -> Iterator[bytes]:
    view = look()
    # Also the versions that lack the chosen segment or window: the pool must know that their pairs are not in it.
    versions: dict[str, set[str]] = {}
    for model, version in view.versions:
        versions.setdefault(model, set()).add(version)
    segments: dict[str, set[str]] = {model: set() for model in versions}
    for stream in view.streams:
        segments[stream.key.model].add(stream.key.segment)
    models = view.copies(
        versions, lambda model: _with_state(view, model, versions[model], segments[model], from_kafka(model))
    )
    header = Header(
        daemon,
        release,
        view.totals.accepted,
        view.totals.duplicates,
        sum(view.totals.rejected.values()),
        dict(zip(versions, models, strict=True)),
        _joins(view),
        segments_full=view.segments_full,
        withheld=frozenset(filter(view.selection.matches, view.hidden - {UNNAMED})),
        catching_up=UNNAMED in view.hidden,
    )
    yield from encode(header, view.window_copies(view.windows(), _copy))


def _joins(view: View) -> Joins:
    totals = view.totals
    return Joins(
        pairs=totals.pairs,
        predictions=totals.predictions,
        labels=totals.labels,
        pending_predictions=sum(version.pending for version in view.versions.values()),
        pending_labels=view.pending_labels,
        unmatched_labels=totals.unmatched_labels,
        late=totals.late,
        corrected=totals.corrected,
        conflicting=totals.conflicting,
    )


def _with_state(view: View, model: str, versions: set[str], segments: set[str], from_kafka: bool) -> Model:
    signals, references, first_scores = view.engine.signals, {}, {}
    for segment in segments:
        state = signals.references.of(model, segment)
        if found := state.reference:
            pairs = int(found.positives + found.negatives)
            references[segment] = ModelReference(state.origin, float(found.auc), float(found.variance), pairs)
    for version in versions:
        counters = signals.detectors.counters.states.get((model, version, ""))
        if counters and 0 in counters.scores.ticks:
            first_scores[version] = counters.scores.ticks[0]
    return replace(
        described(view.settings.of(model), versions),
        references=references,
        superseded=frozenset(name for name in versions if view.versions[model, name].serial in view.superseded),
        first_scores=first_scores,
        from_kafka=from_kafka,
    )


def described(settings: ModelSettings, versions: set[str]) -> Model:
    labels = settings.labels
    meaning = Meaning(
        settings.higher_score,
        settings.weighted,
        settings.classes,
        tuple(sorted(set(settings.positive_label))),
        tuple(sorted(set(settings.negative_label))),
        tuple(sorted(set(settings.ignored_label))),
        0.0 if "wait" in labels.auto else labels.wait,
        labels.release,
        labels.missing,
        labels.sample,
    )
    windows = {spec.name: Span(spec.pairs, spec.seconds) for spec in settings.windows}
    return Model(
        frozenset(versions),
        meaning,
        windows,
        settings.segments,
        settings.threshold,
        settings.max_fpr,
        settings.alert_rate,
        settings.scorecard,
        settings.drift.min_drop,
    )


def _copy(stream: Stream, name: str) -> Contents:
    window = stream.windows[name]
    columns: ScoreCounts | PairColumns
    if stream.ranked:
        table = window.table()
        columns = ScoreCounts(table.score, table.positive, table.negative)
        largest = max(table.positive.max(initial=0), table.negative.max(initial=0))
    else:
        pairs = window.pairs()
        weight = np.ones(len(pairs)) if pairs.weight is None and stream.settings.weighted else pairs.weight
        columns = PairColumns(pairs.score, pairs.label, weight if stream.settings.weighted else None)
        largest = int(pairs.label.max(initial=0))
    width: Literal[1, 2, 4] = 1 if largest < 2**8 else 2 if largest < 2**16 else 4
    heading = Heading(*stream.key, name, len(columns.score), width, window.truncated, window.newest_prediction())
    return Contents(heading, columns)
