"""What the page shows, as plain data: everything at once, and one window of one stream."""

import json
import math
import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from aucsketch.figures import Options, calibration_bins, curves, histogram
from aucsketch.table import ScoreTable
from aucwatch.commit.rejections import PlacedRejection
from aucwatch.config.model import DEFAULT_MODEL, Config, ModelSettings
from aucwatch.export.figures import contents_of, options_of, table_of, window_figures
from aucwatch.export.models import Models
from aucwatch.export.view import View
from aucwatch.history.health import NOTHING_JOINS, JoinFailure
from aucwatch.monitor.signals import DriftEvent
from aucwatch.monitor.signals.episodes import episodes_of
from aucwatch.monitor.stream import ALL_VERSIONS, Stream, StreamKey
from aucwatch.page.rows import Row, firing_of, rows_of, worst_first
from aucwatch.page.timeline import INTERVAL, Point, Timelines
from aucwatch.page.whole import cohort_table, empty_figures, incident_list, model_row, narrowed, with_models

_TOTALS = "accepted", "duplicates", "rejected", "corrected", "conflicting", "late", "unscored", "unsegmented"

_PAIRS = (0.9, True), (0.7, False), (0.6, True), (0.2, False)

_CURVE_POINTS = 120
_BINS = 30
_EPISODES = 100
_SEGMENTS = 40
_VERSIONS = 8
_LABEL_COUNTS = "predictions", "labelled", "pending", "unlabelled"
_COMPARED = INTERVAL | {"champion_auc_difference", "champion_p_value", "champion_shared_ids"}


def read_overview(view: View, rejections: Iterable[PlacedRejection], may_read_ids: bool = False) -> dict[str, Any]:
    rows, watched = with_models(view, rows_of(view, view.streams))
    warned = defaultdict[str, list[dict[str, str]]](list)
    for (model, version), warnings in view.warnings().items():
        for warning in warnings:
            warned[warning].append({"model": model, "version": version, "segment": ""})
    failures = [each if may_read_ids else JoinFailure(each.model, [], []) for each in view.join_failures]
    return {
        "now": view.now,
        **{name: getattr(view.totals, name) for name in _TOTALS},
        "pending_predictions": sum(version.pending for version in view.versions.values()),
        "pending_labels": view.pending_labels,
        "unmatched_labels": view.totals.unmatched_labels,
        "warnings": view.notices,
        "score_warnings": [{"text": text, "streams": streams} for text, streams in warned.items()],
        "nothing_joins": {"text": NOTHING_JOINS, "failures": failures} if failures else None,
        "streams": sorted(rows, key=worst_first),
        "stream_count": len(rows),
        "model_count": len(watched),
        "unwatched": [model for model, armed in watched.items() if not armed],
        **incident_list(view.drift()),
        "rejections": list(rejections)[::-1],
    }


def curl_arguments(config: Config, needs_token: bool) -> str:
    """All but the URL, which only the browser knows."""
    settings = config.settings.of(config.mapping.fill.get("model", DEFAULT_MODEL))
    score, label = (config.mapping.fields.get(name, name) for name in ("score", "label"))
    events = ",\n  ".join(json.dumps({score: pair[0], label: pair[1]}) for pair in _pairs(settings))
    token = '-H "Authorization: Bearer $TOKEN" ' if needs_token else ""
    return f"curl {token}-d {shlex.quote(f'[{events}]')}"


def _pairs(settings: ModelSettings) -> list[tuple[Any, Any]]:
    if classes := settings.classes:
        rest = round(0.1 / (len(classes) - 1), 4)
        return [([0.9 if each == label else rest for each in classes], label) for label in classes[:3]]
    labels = settings.positive_label[0], settings.negative_label[0]
    high, low = (int(each) if each in ("0", "1") else each for each in labels)
    if settings.higher_score == "negative":
        high, low = low, high
    return [(score, high if is_high else low) for score, is_high in _PAIRS]


def read_detail(view: View, timeline: Timelines, key: StreamKey, name: str) -> dict[str, Any] | None:
    """None if there is no such stream. If it has no such window, its first is read. The version `*` is the model."""
    family = {stream.key: stream for stream in view.streams if stream.key.model == key.model}
    rivals = [other for other in family.values() if other.key.segment == key.segment]
    stream = next((each for each in rivals if each.binary), None) if key.version == ALL_VERSIONS else family.get(key)
    if stream is None:
        return None
    name, settings = name if name in stream.windows else next(iter(stream.windows)), stream.settings
    part = narrowed(view, rivals, name)
    models = Models(part)
    versions = [each for each in view.versions.values() if each.model == key.model]
    versions = [each for each in versions if key.version in (ALL_VERSIONS, each.name)]
    events = _concerning(view.drift(), key, sole=len(rivals) == 1)
    episodes = episodes_of(event for event in events if key.version != ALL_VERSIONS or _counts(event, stream))[::-1]
    detail: dict[str, Any] = {
        "windows": settings.windows,
        "champion": settings.champion,
        "classes": stream.classes or None,
        "weighted": settings.weighted,
        "model_signals": next(iter(models.signals), None),
        "horizons": models.horizons,
        "projection": next(iter(models.projections), None),
        "features": [] if key.segment else models.features,
        **cohort_table(part, key.version),
        **incident_list(events),
        "episodes": sorted(episodes, key=lambda episode: episode.clear is not None)[:_EPISODES],
        "labels": {count: sum(getattr(each, count) for each in versions) for count in _LABEL_COUNTS},
        "versions": _versions(view, None if key.version == ALL_VERSIONS else stream, rivals, name),
        "version_count": len(rivals),
    }
    if key.version == ALL_VERSIONS:
        return detail | _of_model(part, timeline, key, name, models)
    detail |= _of_stream(view, timeline, family, stream, name)
    if len(rivals) == 1 and models.signals:
        detail["stream"].firing = list(dict.fromkeys(detail["stream"].firing + firing_of(models.signals[0].firing)))
    return detail


def _concerning(events: list[DriftEvent], key: StreamKey, sole: bool) -> list[DriftEvent]:
    """A version's own, and those of the model as a whole unless they blame other versions."""
    own = [event for event in events if (event.model, event.segment) == (key.model, key.segment)]
    if sole or key.version == ALL_VERSIONS:
        return own
    kept = {
        id(event)
        for each in episodes_of(own)
        if key.version in (each.fire.version, *each.fire.versions)
        or (each.fire.version == ALL_VERSIONS and not each.fire.versions)
        for event in (each.fire, each.clear)
    }
    return [event for event in own if id(event) in kept]


def _counts(event: DriftEvent, stream: Stream) -> bool:
    """A challenger is no part of the model's AUC, so its episodes are not drawn on it."""
    return stream.settings.champion is None or event.version in (ALL_VERSIONS, stream.settings.champion)


def _of_model(part: View, timeline: Timelines, key: StreamKey, name: str, models: Models) -> dict[str, Any]:
    found = next(iter(models.windows), empty_figures(key.model, key.segment, name))
    figures = {"auc": found.auc, "gini": found.gini, "positives": found.positives}
    if found.auc is not None and found.reference_auc is not None:
        figures["auc_drift"] = found.auc - found.reference_auc
    counted = (each for each in part.model_streams if each.settings.champion in (None, each.key.version))
    present = Point(math.nan, sum(each.log.end for each in counted), math.nan if found.auc is None else found.auc)
    return {
        "stream": model_row(found, models.signals[0].firing),
        "figures": figures,
        "timeline": timeline.ending_with(part, key, name, present),
        "segments": [],
    }


def _of_stream(
    view: View, timeline: Timelines, family: dict[StreamKey, Stream], stream: Stream, name: str
) -> dict[str, Any]:
    key, settings = stream.key, stream.settings
    parts = [] if key.segment else [s for s in family.values() if s.key.version == key.version and s.key.segment]
    worst = sorted(rows_of(view, parts, name), key=worst_first)[:_SEGMENTS]
    (found,) = window_figures(view, [(stream, name)])
    detail = {
        "threshold": settings.threshold,
        "max_fpr": settings.max_fpr,
        "reference": next((r for r in view.references() if (r.model, r.segment) == (key.model, key.segment)), None),
        "signals": view.signals([stream])[key],
        "stream": rows_of(view, [stream], name)[0],
        "figures": found.figures,
        "timeline": timeline.of(view, stream, name, found.figures),
        "segments": rows_of(view, [family[key._replace(segment=row.segment)] for row in worst], name, INTERVAL),
        "segment_count": len(parts),
    }
    if not stream.binary:
        return detail
    shown, options = filter(None, [stream, view.champion_of(stream)]), options_of(settings)
    table, *champion = map(table_of, view.copies(shown, lambda each: contents_of(each, name)))
    return detail | {
        "pictures": _pictures(table, options),
        "champion_roc": _roc(champion[0], options) if champion else None,
    }


def _versions(view: View, stream: Stream | None, rivals: list[Stream], name: str) -> list[Row]:
    """The champion, this version, and the newest of the others."""
    champion = rivals[0].settings.champion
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
