"""What the page shows, as plain data: everything at once, and one window of one stream."""

import json
import math
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Literal, NamedTuple

from msgspec import structs

from aucsketch.figures import CHAMPION_FIGURES, Options, calibration_bins, curves, histogram
from aucsketch.table import ScoreTable
from aucwatch.commit.rejections import PlacedRejection
from aucwatch.config.model import DAY, DEFAULT_MODEL, Config, ModelSettings
from aucwatch.export import cautions
from aucwatch.export.figures import contents_of, table_of, window_figures
from aucwatch.export.models import Models
from aucwatch.export.view import View
from aucwatch.history.health import NOTHING_JOINS, JoinFailure
from aucwatch.monitor.signals import DriftEvent
from aucwatch.monitor.signals.episodes import episodes_of
from aucwatch.monitor.signals.incidents import FALLS
from aucwatch.monitor.signals.records import Unarmed
from aucwatch.monitor.stream import ALL_VERSIONS, Stream, StreamKey, options_of
from aucwatch.monitor.version import Version
from aucwatch.page.rows import Row, firing_of, rows_of, worst_first
from aucwatch.page.timeline import INTERVAL, Point, Timelines
from aucwatch.page.whole import cohort_table, empty_figures, incident_list, model_row, narrowed, with_models

_TOTALS = "accepted", "duplicates", "rejected", "corrected", "conflicting", "late", "unscored", "unsegmented"
_EXAMPLE_PAIRS = (0.9, True), (0.7, False), (0.6, True), (0.2, False)
_CURVE_POINTS = 120
_BINS = 30
_EPISODES = 100
_SEGMENTS = 40
_VERSIONS = 8
_COMPARED = INTERVAL | CHAMPION_FIGURES


class Badge(NamedTuple):
    kind: Literal["bad", "warn", "plain", "good"]
    text: str
    model: str | None = None
    """That it leads to."""


def read_overview(view: View, rejections: Iterable[PlacedRejection], live: bool = True) -> dict[str, Any]:
    """Unless it is `live`, it is for a file that may be passed on, and has no ids."""
    rows, watched = with_models(view, rows_of(view, view.streams))
    warned = defaultdict[str, list[dict[str, str]]](list)
    for (model, version), warnings in view.warnings().items():
        for warning in warnings:
            warned[warning].append({"model": model, "version": version, "segment": ""})
    failures = [each if live else JoinFailure(each.model, [], []) for each in view.join_failures]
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
        "badges": _badges(view, rows, watched, bool(warned or failures), live),
        **incident_list(view.drift()),
        "rejections": list(rejections)[::-1],
    }


def _badges(view: View, rows: Sequence[Row], watched: dict[str, bool], in_doubt: bool, live: bool) -> list[Badge]:
    """The top of the page. Calm is green only while it is good news for every model, and no verdict follows."""
    tense = "" if live else " at the end"
    if not rows:
        return []

    def about(kind: Literal["warn", "plain"], models: Iterable[str], text: str) -> list[Badge]:
        names = list(dict.fromkeys(models))
        whose = f"{cautions.some_of(names)}: " * (len(watched) > 1)
        return [Badge(kind, f"{whose}{text}" if whose else text[0].upper() + text[1:], name) for name in names[:1]]

    versions, wholes = defaultdict[str, list[Version]](list), defaultdict[str, list[tuple[Stream, str]]](list)
    for version in view.versions.values():
        versions[version.model].append(version)
    for stream in view.streams:
        wholes[stream.key.model] += [(stream, next(iter(stream.windows)))] * (not stream.key.segment)
    silent = {model: span for model, own in versions.items() if (span := cautions.silence(own, view.now))}
    newest = {model: cautions.newest_prediction(view, own) for model, own in wholes.items()}
    lags = {model: max(v.last_scored for v in versions[model]) - time for model, time in newest.items() if time}
    lags = {model: lag for model, lag in lags.items() if lag >= DAY}
    beats = defaultdict[tuple[str, str], bool](bool)
    for row in rows:
        if row.beats_guessing is not None and cautions.is_whole(row.segment, view.settings.of(row.model)):
            beats[row.model, row.segment] |= row.beats_guessing
    guessing = [name for name, clearly in beats.items() if not clearly]
    a_class = "a class is " * any(segment for _, segment in guessing)

    def least(spans: dict[str, float]) -> str:
        return cautions.duration(min(spans.values(), default=0)) + " or more" * (len(spans) > 1)

    worries = [
        *about("warn", silent, f"no scores for {least(silent)}{tense}"),
        *about("warn", (model for model, _ in guessing), f"{a_class}not clearly better than guessing"),
        *about("warn", (model for model, armed in watched.items() if not armed), f"not watched{tense}"),
    ]
    ages = about("plain", lags, f"the AUC is {least(lags)} behind the scores")
    if firing := [row for row in rows if row.firing and not row.superseded]:
        fell = any(signal in FALLS for row in firing for signal in row.firing)
        streams = f"{len(firing):,} of {len(rows):,} stream{'s' * (len(rows) > 1)}"
        return [Badge("bad" if fell else "warn", f"{streams} firing{tense}"), *worries, *ages]
    calm = Badge("good" if live and not worries and not in_doubt else "plain", f"Nothing firing{tense}")
    return [*worries, *[calm] * any(watched.values()), *ages]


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
    return [(score, high if is_high else low) for score, is_high in _EXAMPLE_PAIRS]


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
    counted = [each for each in rivals if settings.champion in (None, each.key.version)]
    covered = counted if key.version == ALL_VERSIONS else [stream]
    events = _concerning(view.drift(), key, sole=len(rivals) == 1)
    episodes = episodes_of(event for event in events if key.version != ALL_VERSIONS or _counts(event, stream))[::-1]
    detail: dict[str, Any] = {
        "windows": settings.windows,
        "champion": settings.champion,
        "classes": stream.classes or None,
        "weighted": settings.weighted,
        "fields": list(dict.fromkeys([*["version"] * (len(rivals) > 1), *settings.user_fields])),
        "lag": settings.labels.wait if settings.labels.release == "on_maturity" else 0,
        "coverage": cautions.coverage(view, [(each, name) for each in covered]),
        "policy": cautions.how_labels_count(view, key.model),
        "horizons": models.horizons,
        "projection": next(iter(models.projections), None),
        "features": [] if key.segment else models.features,
        **cohort_table(part, key.version),
        **incident_list(events),
        "episodes": sorted(episodes, key=lambda episode: episode.clear is not None)[:_EPISODES],
        "labels": _labels(view, key),
        "reference": _reference(view, key),
        "versions": _versions(view, None if key.version == ALL_VERSIONS else stream, rivals, name),
        "version_count": len(rivals),
    }
    if key.version == ALL_VERSIONS:
        detail |= _of_model(part, timeline, key, name, models)
    else:
        detail |= _of_stream(view, timeline, family, stream, name)
        if len(rivals) == 1 and models.signals:
            row = detail["stream"]
            row.firing = list(dict.fromkeys(row.firing + firing_of(models.signals[0].firing)))
    statuses = _statuses(view, family, key, covered)
    said = [*_cautions(detail["stream"], detail["figures"], stream.classes, detail["coverage"])]
    return detail | {
        "cautions": said + list(filter(None, [cautions.unwatched(statuses)])),
        "signal_lists": [] if stream.classes else _signal_lists(view, key, stream, models, len(rivals) == 1),
    }


def _labels(view: View, key: StreamKey) -> dict[str, Any]:
    """Of the version, since a segment keeps no such counts."""
    own = [v for v in view.versions.values() if v.model == key.model and key.version in (ALL_VERSIONS, v.name)]
    labelled, unlabelled = sum(each.labelled for each in own), sum(each.unlabelled for each in own)
    remark = "waiting for a label, or to mature"
    if key.segment:
        remark = "in the whole stream"
    elif unlabelled:
        fate = cautions.fate_of_unlabelled(view.settings.of(key.model))
        remark = f"of the earlier ones, {100 * unlabelled / (labelled + unlabelled):.3g}% {fate}"
    return {"pending": sum(each.pending for each in own), "remark": remark, "lag": cautions.labels_lag(own)}


def _reference(view: View, key: StreamKey) -> dict[str, Any] | None:
    found = (each for each in view.references() if (each.model, each.segment) == (key.model, key.segment))
    return next((structs.asdict(each) | {"origin": cautions.origin_of(each)} for each in found), None)


def _cautions(row: Row, figures: dict[str, float], classes: int, coverage: str | None) -> Iterator[str]:
    if row.pairs:
        yield from cautions.window_cautions(figures, row.pairs, classes)
    elif not coverage:
        yield "This window holds no pairs."
    if row.beats_guessing is False:
        yield "This AUC is not clearly better than guessing, which gives 0.5."
    if "early" in row.firing:
        yield "This AUC rests on older predictions. Early labels show a fall in newer ones: see the incident below."


def _statuses(
    view: View, family: dict[StreamKey, Stream], key: StreamKey, covered: Sequence[Stream]
) -> dict[str, list[cautions.Status]]:
    """Of the signals that speak for some versions' streams, by class. The model's leave out challengers."""
    settings, versions = view.settings.of(key.model), {each.key.version for each in covered}
    by_class = settings.classes and not key.segment
    streams = [
        each
        for (_, version, segment), each in family.items()
        if version in versions and each.binary and (by_class or segment == key.segment)
    ]
    found = {each.key.segment: list[cautions.Status]() for each in streams} or {key.segment: []}
    if key.version == ALL_VERSIONS or settings.champion in (None, key.version):
        for segment, status in zip(found, view.model_signals(key.model, found), strict=True):
            found[segment].append((status.firing, status.unarmed))
    for (_, _, segment), status in view.signals(streams).items():
        found[segment].append((status.firing, status.unarmed))
    return found


def _signal_lists(view: View, key: StreamKey, stream: Stream, models: Models, sole: bool) -> list[dict[str, Any]]:
    """The model's signals and then the version's, with those that watch first. A sole version's are the model's."""

    def listed(title: str, firing: Mapping[str, bool], unarmed: Mapping[str, Unarmed]) -> dict[str, Any]:
        armed = [{"name": name, "firing": on} for name, on in sorted(firing.items(), key=lambda s: s[0] not in FALLS)]
        idle = [{"name": name, "why": cautions.why_unarmed(why)} for name, why in sorted(unarmed.items())]
        return {"title": title, "signals": armed + [each for each in idle if each["name"] not in firing]}

    (whole,), own = models.signals, view.signals([stream])[stream.key]
    if sole:
        return [listed("Signals", whole.firing | own.firing, whole.unarmed | own.unarmed)]
    lists = [listed("Signals of the model as a whole", whole.firing, whole.unarmed)]
    return lists + [listed("Signals of this version", own.firing, own.unarmed)] * (key.version != ALL_VERSIONS)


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
    rows = rows_of(view, parts, name)
    worst = sorted(rows, key=worst_first)[:_SEGMENTS]
    (found,) = window_figures(view, [(stream, name)])
    detail = {
        "threshold": settings.threshold,
        "max_fpr": settings.max_fpr,
        "signals": view.signals([stream])[key],
        "stream": rows_of(view, [stream], name)[0],
        "figures": found.figures,
        "timeline": timeline.of(view, stream, name, found.figures),
        "segments": rows_of(view, [family[key._replace(segment=row.segment)] for row in worst], name, INTERVAL),
        "segment_count": len(parts),
    }
    if not stream.binary:
        classes = (row for row in rows if row.auc is not None and cautions.is_whole(row.segment, settings))
        return detail | {"weakest_class": min(classes, key=lambda row: row.auc or 0.0, default=None)}
    shown, options = filter(None, [stream, view.champion_of(stream)]), options_of(settings)
    table, *champion = map(table_of, view.copies(shown, lambda each: contents_of(each, name)))
    return detail | {
        "pictures": _pictures(table, options),
        "champion_roc": _roc(champion[0], options) if champion else None,
    }


def _versions(view: View, stream: Stream | None, rivals: list[Stream], name: str) -> list[Row]:
    """The champion, this version, and the newest others. With slow labels most have no pairs, and those go last."""
    champion = rivals[0].settings.champion

    def claim(each: Stream) -> tuple[bool, bool, bool, int]:
        serial = view.versions[each.key[:2]].serial
        idle = serial in view.superseded and not len(each.windows[name])
        return each.key.version != champion, each is not stream, idle, -serial

    chosen = sorted(rivals, key=claim)[:_VERSIONS]
    chosen.sort(key=lambda s: (s.key.version != champion, -view.versions[s.key[:2]].serial))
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
