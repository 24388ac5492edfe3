"""Figures for each calendar period of prediction time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from aucsketch.arrays import groups
from aucsketch.cohorts.periods import Period, period_end, period_name, period_starts
from aucsketch.figures import champion_figures
from aucsketch.figures.placement import grouped_figures
from aucsketch.pairs import Pairs
from aucwatch.config.model import Horizon
from aucwatch.config.values import ALL
from aucwatch.export.cautions import labels_lag
from aucwatch.export.figures import WindowFigures, figures_of, with_reference
from aucwatch.export.view import View
from aucwatch.monitor.cohorts import members_of
from aucwatch.monitor.stream import Stream, StreamKey, options_of


@dataclass(slots=True)
class PeriodFigures(WindowFigures):
    """Its `window` is the name of the period."""

    complete: bool
    horizon: str | None = None

    def as_json(self) -> dict[str, Any]:
        place = self.stream._asdict() | {"period": self.window} | ({"horizon": self.horizon} if self.horizon else {})
        figures = {key: value for key, value in WindowFigures.as_json(self).items() if key not in self.labels}
        return place | {"complete": self.complete} | figures


def period_figures(view: View, by: Period, horizons: Sequence[Horizon]) -> Iterator[PeriodFigures]:
    """Without `horizons`, every stream must have the window `all`."""
    zone = view.settings.timezone
    if horizons:
        rows = (row for model in view.histories for row in _at_horizons(view, model, by, zone, horizons))
        yield from sorted(rows, key=lambda row: row.stream)
    else:
        yield from (row for stream in view.streams for row in _as_released(view, stream, by, zone))


def _as_released(view: View, stream: Stream, by: Period, zone: str) -> Iterator[PeriodFigures]:
    rivals = dict(_by_period(champion, by, zone)) if (champion := view.champion_of(stream)) else {}
    options, version = options_of(stream.settings), view.versions[stream.key[:2]]
    labels, reached = stream.settings.labels, view.labelled_until[stream.key.model]
    wait = 0 if not labels_lag([version]) else math.inf if labels.undecided else labels.wait
    for start, pairs in _by_period(stream, by, zone):
        figures = figures_of(pairs, stream.classes, options, None, view.calibration(stream.key))
        figures |= {} if stream.key.segment else grouped_figures(pairs)
        if start in rivals:
            figures |= champion_figures(pairs, rivals[start], options)
        complete = not version.pending if start is None else period_end(start, by, zone) + wait <= reached
        yield PeriodFigures(
            stream.key, period_name(start, by, zone), with_reference(figures, view.reference_auc(stream.key)), complete
        )


def _at_horizons(view: View, model: str, by: Period, zone: str, horizons: Sequence[Horizon]) -> Iterator[PeriodFigures]:
    """The reference is left out, since it is of matured pairs."""
    settings, ages = view.settings.of(model), [each.seconds for each in horizons]
    settings = replace(settings, labels=replace(settings.labels, wait=max(settings.labels.wait, *ages)))
    starts = [cohort.start for name in view.cohort_names if name[0] == model for cohort, _ in view.cohorts(*name)]
    for start in np.unique(period_starts(np.array(starts), by, zone)).tolist():
        end = period_end(start, by, zone)
        for version, segment, members in members_of(view.histories[model], settings, start, end, ages):
            for place, horizon in enumerate(horizons):
                figures = figures_of(
                    members.table(place, settings.labels.unlabelled_are_negative), 0, options_of(settings)
                )
                complete = end + horizon.seconds <= view.labelled_until[model]
                yield PeriodFigures(
                    StreamKey(model, version, segment), period_name(start, by, zone), figures, complete, horizon.name
                )


def _by_period(stream: Stream, by: Period, zone: str) -> Iterator[tuple[float | None, Pairs]]:
    pairs = stream.windows[ALL.name].pairs()
    dated = pairs[~(undated := np.isnan(pairs.prediction_time))]
    for start, rows in groups(period_starts(dated.prediction_time, by, zone).astype(np.int64)):
        yield start, dated[rows]
    if undated.any():
        yield None, pairs[undated]
