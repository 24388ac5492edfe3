"""A daemon's side of pooling: its windows as a sketch.

The engine is held only while windows are copied, a few at a time, so each window is as of its own moment.
"""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from aucwatch.config.model import ModelSettings
from aucwatch.export.view import UNNAMED, View
from aucwatch.pool.sketch.encode import encode
from aucwatch.pool.sketch.format import Contents, Header, Heading, Meaning, Model, PairColumns, ScoreCounts, Span
from aucwatch.streams.stream import Stream


def sketch_pieces(look: Callable[[], View], daemon: str, release: str) -> Iterator[bytes]:
    view = look()
    # Also the versions that lack the chosen segment or window: the pool must know that their pairs are not in it.
    versions: dict[str, set[str]] = {}
    for model, version in view.versions:
        versions.setdefault(model, set()).add(version)
    header = Header(
        daemon,
        release,
        view.totals.accepted,
        view.totals.duplicates,
        sum(view.totals.rejected.values()),
        {model: described(view.settings.of(model), names) for model, names in versions.items()},
        segments_full=view.segments_full,
        withheld=frozenset(filter(view.selection.matches, view.hidden - {UNNAMED})),
        catching_up=UNNAMED in view.hidden,
    )
    yield from encode(header, view.window_copies(view.windows(), _copy))


def described(settings: ModelSettings, versions: set[str]) -> Model:
    labels = settings.labels
    meaning = Meaning(
        settings.higher_score,
        settings.weighted,
        settings.classes,
        tuple(sorted(set(settings.positive_label))),
        tuple(sorted(set(settings.negative_label))),
        tuple(sorted(set(settings.ignored_label))),
        labels.wait,
        labels.release,
        labels.missing,
        labels.sample,
    )
    windows = {spec.name: Span(spec.pairs, spec.seconds) for spec in settings.windows}
    return Model(frozenset(versions), meaning, windows, settings.segments, settings.threshold, settings.max_fpr)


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
