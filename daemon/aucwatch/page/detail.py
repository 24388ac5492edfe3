"""What the page shows of one window of one stream."""

from dataclasses import asdict
from typing import Any

from aucsketch.figures import Options, calibration_bins, curves, histogram
from aucsketch.table import ScoreTable
from aucwatch.export.figures import contents_of, options_of, table_of, window_figures
from aucwatch.export.view import View
from aucwatch.page.history import INTERVAL, AucHistory
from aucwatch.page.rows import Row, rows_of, worst_first
from aucwatch.signals.episodes import episodes_of
from aucwatch.streams.stream import Stream, StreamKey

_CURVE_POINTS = 120
_BINS = 30
_EPISODES = 100
_SEGMENTS = 40
_VERSIONS = 8
_COMPARED = INTERVAL | {"champion_auc_difference", "champion_p_value", "champion_shared_ids"}


def read_detail(view: View, history: AucHistory, key: StreamKey, name: str) -> dict[str, Any] | None:
    """None if there is no such stream. If it has no such window, its first is read."""
    family = {stream.key: stream for stream in view.streams if stream.key.model == key.model}
    if (stream := family.get(key)) is None:
        return None
    name, settings = name if name in stream.windows else next(iter(stream.windows)), stream.settings
    parts = [] if key.segment else [s for s in family.values() if s.key.version == key.version and s.key.segment]
    worst = sorted(rows_of(view, parts, name), key=worst_first)[:_SEGMENTS]
    rivals = [other for other in family.values() if other.key.segment == key.segment]
    (found,) = window_figures(view, [(stream, name)])
    episodes = episodes_of(event for event in view.drift() if event.source[:3] == key)[::-1]
    detail = {
        "windows": settings.windows,
        "champion": settings.champion,
        "classes": stream.classes or None,
        "threshold": settings.threshold,
        "max_fpr": settings.max_fpr,
        "weighted": settings.weighted,
        "reference": next((r for r in view.references() if (r.model, r.segment) == (key.model, key.segment)), None),
        "signals": view.signals([stream])[key],
        "episodes": sorted(episodes, key=lambda episode: episode.clear is not None)[:_EPISODES],
        "episode_count": len(episodes),
        "labels": {count: getattr(view.versions[key[:2]], count) for count in ("labelled", "pending", "unlabelled")},
        "stream": rows_of(view, [stream], name)[0],
        "figures": found.figures,
        "history": history.of(view, stream, name, found.figures),
        "segments": rows_of(view, [family[key._replace(segment=row.segment)] for row in worst], name, INTERVAL),
        "segment_count": len(parts),
        "versions": _versions(view, stream, rivals, name),
        "version_count": len(rivals),
    }
    if not stream.binary:
        return detail
    shown, options = filter(None, [stream, view.champion_of(stream)]), options_of(settings)
    table, *champion = map(table_of, view.copies(shown, lambda each: contents_of(each, name)))
    return detail | {
        "pictures": _pictures(table, options),
        "champion_roc": _roc(champion[0], options) if champion else None,
    }


def _versions(view: View, stream: Stream, rivals: list[Stream], name: str) -> list[Row]:
    """The champion, this version, and the newest of the others."""
    champion = stream.settings.champion
    chosen = sorted(rivals, key=lambda s: (s.key.version != champion, s is not stream, -s.state.serial))[:_VERSIONS]
    chosen.sort(key=lambda s: (s.key.version != champion, s.key.version))
    return rows_of(view, chosen, name, _COMPARED) if len(rivals) > 1 else []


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
