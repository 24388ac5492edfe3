"""What the page shows of one window of one stream."""

from dataclasses import asdict
from typing import Any

from aucsketch.figures import Options, calibration_bins, curves, histogram
from aucsketch.table import ScoreTable
from aucwatch.engine.engine import Engine
from aucwatch.export.windows import figures_of, options_of
from aucwatch.page.episodes import episodes
from aucwatch.page.history import INTERVAL, History
from aucwatch.page.rows import Row, row_of, worst_first
from aucwatch.streams.stream import Stream, StreamKey

_CURVE_POINTS = 120
_BINS = 30
_EPISODES = 100
_SEGMENTS = 40
_VERSIONS = 8
_COMPARED = INTERVAL | {"champion_auc_difference", "champion_p_value", "champion_shared_ids"}


def read_detail(engine: Engine, history: History, now: float, key: StreamKey, name: str) -> dict[str, Any] | None:
    """None if there is no such stream. If it has no such window, its first is read."""
    with engine.reading(now):
        return detail_of(engine, history, now, key, name)


def detail_of(engine: Engine, history: History, now: float, key: StreamKey, name: str) -> dict[str, Any] | None:
    """`read_detail`, inside `Engine.reading`."""
    catalog = engine.catalog
    stream, version = catalog.streams.get(key), catalog.version(key.model, key.version)
    if stream is None or version is None or key.model in engine.hidden_models():
        return None
    name = name if name in stream.windows else next(iter(stream.windows))
    settings, superseded, figures = stream.settings, catalog.superseded(now), figures_of(engine, stream, name)
    family = [other for other in catalog.streams.values() if other.key.model == key.model]
    parts = [] if key.segment else [s for s in family if s.key.version == key.version and s.key.segment]
    rivals = [other for other in family if other.key.segment == key.segment]
    found = episodes(event for event in engine.signals.history() if (event.model, event.version, event.segment) == key)
    champion = next((s for s in rivals if s.key.version == settings.champion and s is not stream), None)
    return {
        "stream": row_of(engine, stream, name, superseded),
        "windows": [{"name": spec.name, "pairs": spec.pairs, "seconds": spec.seconds} for spec in settings.windows],
        "figures": figures,
        "history": history.of(engine, stream, name, now, figures),
        "pictures": _pictures(stream.windows[name].table(), options_of(settings)) if stream.binary else None,
        "champion_roc": _roc(champion, name) if champion and stream.binary else None,
        "champion": settings.champion,
        "classes": None if stream.binary else len(settings.classes or ()),
        "threshold": settings.threshold,
        "max_fpr": settings.max_fpr,
        "weighted": settings.weighted,
        "reference": engine.signals.reference_status(key.model, key.segment),
        "signals": engine.signals.status(key),
        "episodes": found[:_EPISODES],
        "episode_count": len(found),
        "segments": _segments(engine, parts, name, superseded),
        "segment_count": len(parts),
        "versions": _versions(engine, stream, rivals, name, superseded),
        "version_count": len(rivals),
        "labels": {count: getattr(version, count) for count in ("labelled", "pending", "unlabelled", "ignored")},
    }


def _segments(engine: Engine, parts: list[Stream], name: str, superseded: set[int]) -> list[Row]:
    rows = sorted((row_of(engine, part, name, superseded) for part in parts), key=worst_first)
    return [_with_figures(engine, row, INTERVAL) for row in rows[:_SEGMENTS]]


def _versions(engine: Engine, stream: Stream, rivals: list[Stream], name: str, superseded: set[int]) -> list[Row]:
    """The champion, this version, and the newest of the others."""
    if len(rivals) < 2:
        return []
    champion = stream.settings.champion
    chosen = sorted(rivals, key=lambda s: (s.key.version != champion, s is not stream, -s.state.serial))[:_VERSIONS]
    chosen.sort(key=lambda s: (s.key.version != champion, s.key.version))
    return [_with_figures(engine, row_of(engine, rival, name, superseded), _COMPARED) for rival in chosen]


def _with_figures(engine: Engine, row: Row, wanted: frozenset[str]) -> Row:
    stream = engine.catalog.streams[StreamKey(row.model, row.version, row.segment)]
    row.figures = {key: value for key, value in figures_of(engine, stream, row.window, wanted).items() if key in wanted}
    return row


def _pictures(table: ScoreTable, options: Options) -> dict[str, Any]:
    found = curves(table, options, _CURVE_POINTS)
    return {
        "roc": _short(asdict(found.roc)),
        "precision_recall": _short(asdict(found.precision_recall)),
        "thinned": len(table.score) > _CURVE_POINTS,
        "calibration": calibration_bins(table, options),
        "histogram": histogram(table, options, _BINS),
    }


def _roc(stream: Stream, name: str) -> dict[str, list[float | None]]:
    roc = curves(stream.windows[name].table(), options_of(stream.settings), _CURVE_POINTS).roc
    return _short({"fpr": list(roc.fpr), "tpr": list(roc.tpr)})


def _short(columns: dict[str, list[float | None]]) -> dict[str, list[float | None]]:
    """A picture needs few digits, and a mailed file holds many pictures."""
    return {key: [value and float(f"{value:.4g}") for value in values] for key, values in columns.items()}
