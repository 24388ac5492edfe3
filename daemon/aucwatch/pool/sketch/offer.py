"""A daemon's side of pooling: its windows as a sketch.

The engine is held only while windows are copied, a few at a time, so each window is as of its own moment.
"""

from collections import deque
from collections.abc import Iterator
from typing import Literal

import numpy as np

from aucsketch.windows import Window
from aucwatch.config.model import ModelSettings
from aucwatch.engine.engine import Engine
from aucwatch.export.windows import UNNAMED, Selection, selected_windows
from aucwatch.pool.sketch.encode import encode
from aucwatch.pool.sketch.format import Contents, Header, Heading, Meaning, Model, PairColumns, ScoreCounts, Span
from aucwatch.streams.stream import Stream

_PAIRS_AT_ONCE = 100_000
_WINDOWS_AT_ONCE = 200


def sketch_pieces(engine: Engine, now: float, selection: Selection, daemon: str, release: str) -> Iterator[bytes]:
    with engine.reading(now):
        # A source hides and shows models without the lock, so ask on both sides of the choice.
        hidden = engine.hidden_models()
        models, chosen = _models(engine, selection), deque(selected_windows(engine, selection))
        hidden |= engine.hidden_models()
        totals = engine.totals
        header = Header(
            daemon,
            release,
            totals.accepted,
            totals.duplicates,
            sum(totals.rejected.values()),
            models,
            segments_full=engine.catalog.segment_streams >= engine.settings.limits.segments,
            withheld=frozenset(filter(selection.matches, hidden - {UNNAMED})),
            catching_up=UNNAMED in hidden,
        )
    yield from encode(header, _copies(engine, chosen))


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


def _models(engine: Engine, selection: Selection) -> dict[str, Model]:
    """Also the versions that lack the chosen segment or window: the pool must know that their pairs are not in it."""
    versions: dict[str, set[str]] = {}
    for stream, _, _ in selected_windows(engine, Selection(selection.model, selection.version, segment="")):
        versions.setdefault(stream.key.model, set()).add(stream.key.version)
    return {model: described(engine.settings.of(model), names) for model, names in versions.items()}


def _copies(engine: Engine, chosen: deque[tuple[Stream, str, Window]]) -> Iterator[Contents]:
    copies: deque[Contents] = deque()
    while chosen:
        pairs = 0
        with engine.reading():
            while chosen and pairs < _PAIRS_AT_ONCE and len(copies) < _WINDOWS_AT_ONCE:
                stream, name, window = chosen.popleft()
                copies.append(_copy(stream, name, window))
                pairs += len(window)
        while copies:
            yield copies.popleft()


def _copy(stream: Stream, name: str, window: Window) -> Contents:
    columns: ScoreCounts | PairColumns
    if stream.binary and not stream.settings.weighted:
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
