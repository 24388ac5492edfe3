"""Everything that the engine has to say, as plain values that outlive the moment of reading."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from aucsketch.figures import FIGURES, curves
from aucwatch.engine.engine import Engine
from aucwatch.engine.totals import Totals
from aucwatch.export.windows import (
    EVERYTHING,
    Selection,
    Wanted,
    figures_of,
    options_of,
    selected_streams,
    selected_windows,
)
from aucwatch.join.entries import WAITING_LABEL
from aucwatch.signals import DriftEvent, ReferenceStatus, StreamStatus
from aucwatch.streams.stream import StreamKey
from aucwatch.streams.version import SCORES_ARE_LABELS, Version

CURVE_POINTS = 200


@dataclass(slots=True)
class WindowFigures:
    stream: StreamKey
    window: str
    figures: dict[str, float]

    @property
    def labels(self) -> dict[str, str]:
        return self.stream._asdict() | {"window": self.window}

    def as_json(self) -> dict[str, Any]:
        return self.labels | {key: self.figures.get(key) for key in FIGURES}


@dataclass
class Report:
    totals: Totals
    windows: list[WindowFigures]
    versions: list[Version] = field(default_factory=list)
    superseded: set[int] = field(default_factory=set)
    references: list[ReferenceStatus] = field(default_factory=list)
    signals: dict[StreamKey, StreamStatus] = field(default_factory=dict)
    drift: list[DriftEvent] = field(default_factory=list)
    pending_labels: int = 0
    held_ids: int = 0

    def as_json(self) -> dict[str, Any]:
        totals = self.totals
        return {
            "accepted": totals.accepted,
            "duplicates": totals.duplicates,
            "rejected": sum(totals.rejected.values()),
            "rejected_by_reason": totals.rejected,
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
            "warnings": [SCORES_ARE_LABELS] if version.scores_are_labels else [],
        }


def read_report(engine: Engine, now: float, selection: Selection = EVERYTHING, wanted: Wanted = None) -> Report:
    with engine.reading(now):
        signals, hidden = engine.signals, engine.hidden_models()
        versions = [version for version in engine.catalog.versions.values() if version.model not in hidden]
        references = [reference for reference in signals.references() if reference.model not in hidden]
        history = [event for event in signals.history() if event.model not in hidden]
        return Report(
            totals=replace(engine.totals, rejected=engine.totals.rejected.copy()),
            windows=[
                WindowFigures(stream.key, name, figures_of(engine, stream, name, wanted))
                for stream, name, _ in selected_windows(engine, selection)
            ],
            versions=[
                replace(version, delays=version.delays.copy())
                for version in sorted(versions, key=lambda version: (version.model, version.name))
                if selection.matches(version.model, version.name)
            ],
            superseded=engine.catalog.superseded(now),
            references=[r for r in references if selection.matches(r.model, segment=r.segment)],
            signals={s.key: signals.status(s.key) for s in selected_streams(engine, selection) if s.binary},
            drift=[event for event in history if selection.matches(event.model, event.version, event.segment)],
            pending_labels=engine.ledger.counts[WAITING_LABEL],
            held_ids=engine.ledger.held,
        )


def read_curves(engine: Engine, now: float, selection: Selection) -> Iterator[dict[str, Any]]:
    """A window at a time, with the engine free in between: all of them can take a minute."""
    with engine.reading():
        chosen = [found for found in selected_windows(engine, selection) if found[0].binary]
    for stream, name, window in chosen:
        with engine.reading():
            stream.advance(now)
            points = curves(window.table(), options_of(stream.settings), CURVE_POINTS)
        yield WindowFigures(stream.key, name, {}).labels | to_builtins(points)
