"""What the page shows of one window of one stream."""

from dataclasses import asdict
from typing import Any

from aucsketch.figures import Options, calibration_bins, curves, histogram
from aucsketch.table import ScoreTable
from aucwatch.engine.engine import Engine
from aucwatch.export.windows import figures_of, options_of
from aucwatch.page.episodes import episodes
from aucwatch.page.history import INTERVAL, AucHistory
from aucwatch.page.rows import Row, row_of, worst_first
from aucwatch.streams.stream import Stream, StreamKey

_CURVE_POINTS = 120
_BINS = 30
_EPISODES = 100
_SEGMENTS = 40
_VERSIONS = 8
_COMPARED = INTERVAL | {"champion_auc_difference", "champion_p_value", "champion_shared_ids"}


def read_detail(engine: Engine, history: AucHistory, now: float, key: StreamKey, name: str) -> dict[str, Any] | None:
    """None if there is no such stream. If it has no such window, its first is read."""
    with engine.reading():
        streams = engine.catalog.streams
        if (stream := streams.get(key)) is None or key.model in engine.hidden_models():
            return None
        name = name if name in stream.windows else next(iter(stream.windows))
        family = [other for other in streams.values() if other.key.model == key.model]
        parts = [] if key.segment else [s for s in family if s.key.version == key.version and s.key.segment]
        rivals = [other for other in family if other.key.segment == key.segment]
        for shown in parts + rivals:
            shown.advance(now)
        superseded, figures = engine.catalog.superseded(now), figures_of(engine, stream, name)
        detail = _standing(engine, stream) | {
            "stream": row_of(engine, stream, name, superseded),
            "figures": figures,
            "history": history.of(engine, stream, name, now, figures),
            "segments": _segments(engine, parts, name, superseded),
            "segment_count": len(parts),
            "versions": _versions(engine, stream, rivals, name, superseded),
            "version_count": len(rivals),
        }
        if not stream.binary:
            return detail
        table, options = stream.windows[name].table(), options_of(stream.settings)
        champion = next((s for s in rivals if s.key.version == stream.settings.champion and s is not stream), None)
        champion_table = champion.windows[name].table() if champion else None
    # Tables are copies, so ingestion need not wait for their pictures.
    return detail | {
        "pictures": _pictures(table, options),
        "champion_roc": _roc(champion_table, options) if champion_table else None,
    }


def _standing(engine: Engine, stream: Stream) -> dict[str, Any]:
    """What is the same for all of a stream's windows."""
    key, settings, signals = stream.key, stream.settings, engine.signals
    version = engine.catalog.version(key.model, key.version)
    found = episodes(event for event in signals.history() if (event.model, event.version, event.segment) == key)
    return {
        "windows": settings.windows,
        "champion": settings.champion,
        "classes": None if stream.binary else len(settings.classes or ()),
        "threshold": settings.threshold,
        "max_fpr": settings.max_fpr,
        "weighted": settings.weighted,
        "reference": signals.reference_status(key.model, key.segment),
        "signals": signals.status(key),
        "episodes": found[:_EPISODES],
        "episode_count": len(found),
        "labels": {count: getattr(version, count) for count in ("labelled", "pending", "unlabelled")},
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


def _roc(table: ScoreTable, options: Options) -> dict[str, list[float | None]]:
    roc = curves(table, options, _CURVE_POINTS).roc
    return _short({"fpr": list(roc.fpr), "tpr": list(roc.tpr)})


def _short(columns: dict[str, list[float | None]]) -> dict[str, list[float | None]]:
    """A picture needs few digits, and a mailed file holds many pictures."""
    return {key: [value and float(f"{value:.4g}") for value in values] for key, values in columns.items()}
