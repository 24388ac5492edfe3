"""The gauges of signals, references, models as a whole and open episodes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import asdict
from prometheus_client.core import Metric

from aucwatch.export.cautions import BLIND
from aucwatch.export.exposition import Column, LabelRows, by_label, family
from aucwatch.export.report import Report
from aucwatch.monitor.signals.episodes import Episode, episodes_of
from aucwatch.monitor.signals.incidents import FALLS, Incident


def drift_metrics(report: Report) -> Iterator[Metric]:
    yield from _signal_metrics(report)
    yield from _model_metrics(report)
    yield from _episode_metrics(report)
    yield from _alert_metrics(report)


def _columns(rows: Iterable[Mapping[str, Any]], labels: str, *gauges: tuple[str, str, str]) -> Iterator[Metric]:
    """Each gauge is a name, the key that it reads of each row, and its help."""
    rows, names = list(rows), labels.split()
    shared = LabelRows(labels, [[row[name] for name in names] for row in rows])
    for name, key, help_text in gauges:
        yield Column(name, help_text, shared, [row[key] for row in rows])


def _firing(name: str, help_text: str, labels: str, rows: Iterable[tuple[tuple[str, ...], dict[str, bool]]]) -> Metric:
    series = {(*own, signal): on for own, firing in rows for signal, on in firing.items()}
    return Column(name, help_text, LabelRows(f"{labels} signal", list(series)), list(series.values()))


def _signal_metrics(report: Report) -> Iterator[Metric]:
    streams, statuses = LabelRows("model version segment", list(report.signals)), report.signals.values()
    yield _firing(
        "drift_firing",
        "1 while the signal fires, else 0.",
        "model version segment",
        ((key, status.firing) for key, status in report.signals.items()),
    )
    yield Column(
        "score_psi",
        "Population stability index of the latest scores against the stream's baseline.",
        streams,
        [status.score_psi for status in statuses],
    )
    yield Column(
        "expected_auc",
        f"The AUC to expect of the latest scores, before their labels come. {BLIND}",
        streams,
        [status.expected_auc for status in statuses],
    )
    references = LabelRows("model segment", [(found.model, found.segment) for found in report.references])
    yield Column(
        "reference_progress_ratio",
        "How much of the reference has been learned.",
        references,
        [found.progress for found in report.references],
    )
    yield Column(
        "reference_margin",
        "How far the sequential signal's floor lies below the reference; past min_drop, the reference is too small.",
        references,
        [found.margin for found in report.references],
    )


def _model_metrics(report: Report) -> Iterator[Metric]:
    models, rows = report.models, report.models.windows
    windows = LabelRows("model segment window", [(row.model, row.segment, row.window) for row in rows])
    yield Column(
        "model_auc",
        "AUC over all versions, comparing only pairs of the same version.",
        windows,
        [row.auc for row in rows],
    )
    yield Column("model_gini", "Gini over all versions.", windows, [row.gini for row in rows])
    yield Column(
        "model_auc_drift",
        "AUC over all versions minus the model's reference; negative is worse.",
        windows,
        [None if row.auc is None or row.reference_auc is None else row.auc - row.reference_auc for row in rows],
    )
    yield _firing(
        "model_drift_firing",
        "1 while the signal fires for the model as a whole, else 0.",
        "model segment",
        (((row.model, row.segment), row.firing) for row in models.signals),
    )
    watched = by_label("model", models.watched(report.signals))
    yield family("model_watched", "1 once a signal that can page is armed, else 0.", watched)
    yield family(
        "model_ready_timestamp_seconds",
        "About when an unwatched model will be watched; 0 if that cannot be told. No series if signals are off.",
        by_label("model", _ready_times(report)),
    )
    yield from _columns(
        map(asdict, models.horizons),
        "model segment horizon",
        ("horizon_auc", "auc", "AUC of the latest cohorts that are complete at this horizon."),
        ("horizon_reference_auc", "reference_auc", "AUC of the reference's cohorts at this horizon."),
    )
    yield from _columns(
        models.projections,
        "model segment",
        ("projected_auc", "auc", "The AUC that recent cohorts, or those since a fall began, should show at maturity."),
        ("projected_auc_lower", "auc_lower", "Lower end of the projection's interval."),
        ("projected_auc_upper", "auc_upper", "Upper end of the projection's interval."),
    )
    yield from _columns(
        models.features,
        "model feature",
        ("feature_psi", "psi", "Population stability index of the feature's latest values against its reference."),
        ("feature_missing_ratio", "missing", "Share of the latest predictions that lack the feature."),
        ("feature_auc", "auc", "How well the feature alone ranks the latest pairs."),
    )


def _ready_times(report: Report) -> dict[str, float]:
    watched, found = report.models.watched(report.signals), dict[str, float]()
    for row in report.models.signals:
        for signal, why in row.unarmed.items():
            if signal in FALLS and not watched[row.model]:
                ready = datetime.fromisoformat(why.ready).timestamp() if why.ready else math.inf
                found[row.model] = min(ready, found.get(row.model, math.inf))
    return {model: ready if ready < math.inf else 0 for model, ready in found.items()}


def _episode_metrics(report: Report) -> Iterator[Metric]:
    rows = [
        asdict(fire)
        | {
            "onset": fire.onset_scored_time and datetime.fromisoformat(fire.onset_scored_time).timestamp(),
            "blamed_version": fire.versions[0] if fire.versions else "",
            "blamed_segment": fire.segments[0].segment if fire.segments else "",
            "feature": fire.features[0].feature if fire.features else "",
            "change": fire.features[0].change if fire.features else "",
            "one": 1,
        }
        for fire in (episode.fire for episode in episodes_of(report.drift) if not episode.clear)
    ]
    yield from _columns(
        rows,
        "model version segment signal",
        ("episode_drop", "drop", "The AUC lost between the onset of an open episode and its fire."),
        ("episode_drop_from_mix", "drop_from_mix", "The part of that drop which the mix of cases is known to explain."),
        ("episode_onset_timestamp_seconds", "onset", "When the first predictions of an open episode were made."),
    )
    yield from _columns(
        rows,
        "model version segment signal blamed_version blamed_segment feature change",
        ("episode_cause", "one", "Always 1. Its labels name where an open episode shows most."),
    )


def _alert_metrics(report: Report) -> Iterator[Metric]:
    """What an alert says of each stream's open falls, and of a model's changed features."""
    falls, inputs = defaultdict[tuple[str, ...], list[Episode]](list), []
    for episode in episodes_of(report.drift):
        if not episode.clear and episode.fire.signal in FALLS:
            falls[episode.fire.source[:3]].append(episode)
        elif not episode.clear and episode.fire.signal == "features":
            inputs.append(episode)

    def row(incident: Incident) -> dict[str, Any]:
        return asdict(lead := incident.lead) | {
            "blamed_version": lead.versions[0] if lead.versions else "",
            "cause": incident.cause or "",
            "briefing": incident.briefing(report.settings.of(lead.model).segments),
            "size": incident.deepest_drop,
            "one": 1,
        }

    yield from _columns(
        (row(Incident(episodes)) for episodes in falls.values()),
        "model version segment signal blamed_version cause briefing",
        ("deepest_drop", "size", "The most AUC that a stream has lost in its open episodes. Its labels say why."),
    )
    yield from _columns(
        (row(Incident([episode])) for episode in inputs),
        "model briefing",
        ("feature_changed", "one", "Always 1, while the features signal fires. Its label says which changed, and how."),
    )
