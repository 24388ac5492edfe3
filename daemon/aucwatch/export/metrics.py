"""A report as Prometheus metrics. They are built afresh for each scrape, so what is undefined has no series."""

import math
from array import array
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, count

import numpy as np
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from aucsketch.figures import FIGURES
from aucwatch.events import Reason
from aucwatch.export.cautions import unjoined
from aucwatch.export.drift_metrics import drift_metrics
from aucwatch.export.exposition import Column, LabelRows, by_label, family
from aucwatch.export.figures import WINDOW_LABELS, WindowFigures
from aucwatch.export.report import Report
from aucwatch.monitor.version import DELAY_BOUNDS, Version

_GAUGES = frozenset(key for key, figure in FIGURES.items() if figure.gauge)


def wanted_for(gauges: Collection[str] | None) -> frozenset[str]:
    """The figures that become gauges. None: all that can."""
    return _GAUGES if gauges is None else _GAUGES & {*gauges, "positives", "negatives"}


def report_metrics(report: Report, gauges: Collection[str] | None = None) -> Iterator[Metric]:
    yield from window_metrics(report.windows, gauges)
    yield from drift_metrics(report)
    yield from _version_metrics(report)
    yield from _event_metrics(report)
    yield from _history_metrics(report)


def window_metrics(windows: Sequence[WindowFigures], gauges: Collection[str] | None) -> Iterator[Metric]:
    labels = LabelRows(WINDOW_LABELS, [each.label_values for each in windows])
    distinct = {id(each.figures): each.figures for each in windows}
    places = dict(zip(distinct, count()))
    rows = np.array([places[id(each.figures)] for each in windows], np.int64)
    wanted, defined = wanted_for(gauges), set[str]()
    for figures in distinct.values():
        defined.update(figures)
    # Row by row, since a pass over all the windows for each gauge would mostly wait for memory.
    keys, cells = list(defined & wanted), array("d")
    undefined = [math.nan] * len(keys)
    for figures in distinct.values():
        cells.fromlist(list(map(figures.get, keys, undefined)))
    columns = dict(zip(keys, np.asarray(cells).reshape(len(distinct), len(keys)).T, strict=True))
    for key, figure in FIGURES.items():
        if key in wanted:
            yield Column(key, figure.help, labels, columns[key][rows] if key in columns else ())


def _version_metrics(report: Report) -> Iterator[Metric]:
    versions = report.versions
    labels = LabelRows("model version", [(version.model, version.name) for version in versions])
    serving = [version.serial not in report.superseded for version in versions]
    yield Column("serving", "0 while the version is superseded, else 1.", labels, serving)
    for name, attribute, help_text in (
        ("last_event_timestamp_seconds", "last_event", "When a score or a label for the version last arrived."),
        ("last_score_timestamp_seconds", "last_score_arrival", "When a score for the version last arrived."),
        ("last_label_timestamp_seconds", "last_label", "When a label for the version last arrived."),
        ("scores_are_labels", "scores_are_labels", "1 while every score has been 0 or 1, as class labels are."),
        ("pending_predictions", "pending", "Predictions that are waiting for a label, or to mature."),
        ("predictions_total", "predictions", "Scores taken, those of pairs included."),
        ("labelled_predictions_total", "labelled", "Predictions released with a label, pairs included."),
        ("unlabelled_predictions_total", "unlabelled", "Predictions whose wait ended without a label."),
        ("ignored_predictions_total", "ignored", "Predictions taken out by an ignored_label."),
    ):
        read = Version.counter if name.endswith("_total") else getattr
        yield Column(name, help_text, labels, [read(version, attribute) for version in versions])

    delays = HistogramMetricFamily(
        "aucwatch_label_delay_seconds", "Time from a prediction to its first label.", labels=["model", "version"]
    )
    bounds = [floatToGoString(bound) for bound in (*DELAY_BOUNDS, math.inf)]  # type: ignore[no-untyped-call]
    for version in report.versions:
        buckets = list(zip(bounds, accumulate(version.delays), strict=True))
        delays.add_metric([version.model, version.name], buckets, version.delay_sum)
    yield delays


def _event_metrics(report: Report) -> Iterator[Metric]:
    totals = report.totals
    kinds = {"pair": totals.pairs, "prediction": totals.predictions, "label": totals.labels}
    reasons = dict.fromkeys([reason.value for reason in Reason], 0) | totals.rejected
    yield family("events_total", "Events accepted.", by_label("kind", kinds))
    yield family("rejected_events_total", "Events rejected.", by_label("reason", reasons))
    yield family("duplicate_events_total", "Events that had been seen before, and were not applied.", totals.duplicates)
    yield family("sampled_out_events_total", "Events accepted but left out by labels.sample.", totals.sampled_out)
    yield family(
        "unsegmented_events_total", "Times that limits.segments kept a score out of a segment.", totals.unsegmented
    )
    yield family("unscored_events_total", "Events accepted but left out for an ignored_score.", totals.unscored)
    yield family("corrected_labels_total", "Corrections that changed a label, or took one back.", totals.corrected)
    yield family("conflicting_labels_total", "Labels not applied, since their id had another.", totals.conflicting)
    yield family("late_labels_total", "Labels kept but not counted, being past a stated wait.", totals.late)
    yield family(
        "join_failing",
        "1 while labels and predictions both arrive and almost none meet, else 0.",
        by_label("model", unjoined(report.join_failures, report.versions)),
    )
    yield family("pending_labels", "Labels that are waiting for their prediction.", report.pending_labels)
    yield family("unmatched_labels_total", "Labels whose wait ended without a prediction.", totals.unmatched_labels)
    yield family("held_ids", "Predictions with an id in the history.", report.held_ids)
    yield family(
        "forgotten_ids_total", "Predictions with an id evicted before their retention ended.", totals.forgotten_ids
    )


def _history_metrics(report: Report) -> Iterator[Metric]:
    starts = {model: start for model, start in report.history_starts.items() if start is not None}
    waits = {each["model"]: each["wait"] for each in report.label_policy if each["wait"] is not None}
    recomputing = {model: model in report.recomputing for model in report.history_starts}
    for name, help_text, values in (
        ("history_start_timestamp_seconds", "The time from which the history has every prediction.", starts),
        ("recomputing", "1 while the model's figures are being worked out again, else 0.", recomputing),
        ("evicted_predictions_total", "Predictions that have left the history.", report.evicted),
        ("label_wait_seconds", "The stated or learned labels.wait.", waits),
    ):
        yield family(name, help_text, by_label("model", values))
