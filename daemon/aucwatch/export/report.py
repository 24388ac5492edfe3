"""Everything that the engine has to say, as plain values that outlive the moment of reading."""

from collections.abc import Iterator
from typing import Any

from msgspec import to_builtins

from aucsketch.figures import curves
from aucwatch.export.figures import Wanted, WindowFigures, contents_of, table_of, window_figures
from aucwatch.export.models import Models
from aucwatch.export.view import View
from aucwatch.history.health import NOTHING_JOINS
from aucwatch.monitor.policy import explained
from aucwatch.monitor.signals.incidents import incidents_of
from aucwatch.monitor.stream import options_of
from aucwatch.monitor.version import Version

CURVE_POINTS = 200


class Report:
    def __init__(
        self, view: View, wanted: Wanted = None, without_window: str | None = None, for_gauges: bool = False
    ) -> None:
        """`for_gauges`: slices may lag, and no stream says why a signal is unarmed."""
        self.totals, self.versions, self.superseded = view.totals, list(view.versions.values()), view.superseded
        self.settings = view.settings
        self.pending_labels, self.held_ids = view.pending_labels, view.held_ids
        self.recomputing, self.evicted = view.recomputing, view.evicted
        self.history_starts = {model: each.start for model, each in view.histories.items()}
        self.label_policy = [label_policy(view, model) for model in view.histories]
        self.windows = list(
            window_figures(view, [each for each in view.windows() if each[1] != without_window], wanted)
        )
        self.references, self.drift = view.references(), view.drift(may_lag=for_gauges)
        self.signals = view.signals((stream for stream in view.streams if stream.binary), brief=for_gauges)
        self.models = Models(view, without_window, self.windows if view.model_streams is view.streams else None)
        self.incidents = incidents_of(self.drift)
        self.version_warnings, self.join_failures = view.warnings(), view.join_failures
        self.warnings = [*view.notices, *[NOTHING_JOINS] * bool(self.join_failures)]

    def as_json(self) -> dict[str, Any]:
        totals = self.totals
        return {
            "accepted": totals.accepted,
            "duplicates": totals.duplicates,
            "rejected": sum(totals.rejected.values()),
            "rejected_by_reason": totals.rejected,
            "corrected": totals.corrected,
            "conflicting": totals.conflicting,
            "late": totals.late,
            "unscored": totals.unscored,
            "warnings": self.warnings,
            "sampled_out": totals.sampled_out,
            "unsegmented": totals.unsegmented,
            "pending_predictions": sum(version.pending for version in self.versions),
            "pending_labels": self.pending_labels,
            "unmatched_labels": totals.unmatched_labels,
            "versions": [self._version_json(version) for version in self.versions],
            "windows": [window.as_json() for window in self.windows],
            "references": to_builtins(self.references),
            "signals": [key._asdict() | to_builtins(status) for key, status in self.signals.items()],
            "drift": to_builtins(self.drift),
            "incidents": [incident.as_json() for incident in self.incidents],
            "models": to_builtins(self.models.windows),
            "model_signals": to_builtins(self.models.signals),
            "horizons": to_builtins(self.models.horizons),
            "projections": self.models.projections,
            "features": self.models.features,
            "recomputing": self.recomputing,
            "label_policy": self.label_policy,
        }

    def _version_json(self, version: Version) -> dict[str, Any]:
        return {
            "model": version.model,
            "version": version.name,
            "serving": version.serial not in self.superseded,
            "predictions": version.predictions,
            "labelled_predictions": version.labelled,
            "unlabelled_predictions": version.unlabelled,
            "ignored_predictions": version.ignored,
            "pending_predictions": version.pending,
            "warnings": self.version_warnings[version.model, version.name],
        }


def label_policy(view: View, model: str) -> dict[str, Any]:
    labels = view.settings.of(model).labels
    counts_at_once = labels.release == "on_label" and "wait" in labels.auto
    return {
        "model": model,
        "release": labels.release,
        "missing": labels.missing,
        "wait": None if labels.undecided or counts_at_once else labels.wait,
        "reason": explained(labels, view.policies.get(model)),
    }


def read_curves(view: View) -> Iterator[dict[str, Any]]:
    chosen = [(stream, name) for stream, name in view.windows() if stream.binary]
    for (stream, name), contents in zip(chosen, view.window_copies(chosen, contents_of), strict=True):
        points = curves(table_of(contents), options_of(stream.settings), CURVE_POINTS)
        yield WindowFigures(stream.key, name, {}).labels | to_builtins(points)
