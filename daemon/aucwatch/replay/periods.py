"""Figures for each calendar period of prediction time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from aucsketch.cohorts.cohort import Snapshot
from aucsketch.cohorts.periods import Period, period_end, period_starts
from aucsketch.figures import champion_figures
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucwatch.config.model import Horizon
from aucwatch.config.values import ALL
from aucwatch.export.figures import WindowFigures, figures_of, options_of, with_reference
from aucwatch.export.view import View
from aucwatch.monitor.joined import groups
from aucwatch.monitor.stream import Stream

UNDATED = "undated"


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
    """Every stream must have the window `all` and, with `horizons`, cohorts that are still open."""
    zone = view.settings.timezone
    for stream in view.streams:
        yield from _at_horizons(view, stream, by, zone, horizons) if horizons else _as_released(view, stream, by, zone)


def _as_released(view: View, stream: Stream, by: Period, zone: str) -> Iterator[PeriodFigures]:
    rivals = dict(_by_period(champion, by, zone)) if (champion := view.champion_of(stream)) else {}
    options, version = options_of(stream.settings), view.versions[stream.key[:2]]
    # Complete pairs wait for nothing.
    wait = stream.settings.labels.wait if any(version.delays) or version.pending or version.unlabelled else 0
    for start, pairs in _by_period(stream, by, zone):
        figures = figures_of(pairs, stream.classes, options, None, view.calibration(stream.key))
        if start in rivals:
            figures |= champion_figures(pairs, rivals[start], options)
        complete = not version.pending if start is None else period_end(start, by, zone) + wait <= view.reached
        yield PeriodFigures(
            stream.key, _name(start, by, zone), with_reference(figures, view.reference_auc(stream.key)), complete
        )


def _at_horizons(
    view: View, stream: Stream, by: Period, zone: str, horizons: Sequence[Horizon]
) -> Iterator[PeriodFigures]:
    """The reference is left out, since it is of matured pairs."""
    cohorts = defaultdict[float, list[Snapshot]](list)
    for cohort, _ in view.cohorts(stream.key.model, stream.key.segment):
        if cohort.version == stream.key.version:
            cohorts[period_starts(np.array([cohort.start]), by, zone).item()].append(cohort)
    for start, own in cohorts.items():
        for horizon in horizons:
            table = ScoreTable.merge([cohort.table(horizon.seconds) for cohort in own])
            complete = period_end(start, by, zone) + horizon.seconds <= view.reached
            yield PeriodFigures(
                stream.key,
                _name(start, by, zone),
                figures_of(table, 0, options_of(stream.settings)),
                complete,
                horizon.name,
            )


def _by_period(stream: Stream, by: Period, zone: str) -> Iterator[tuple[float | None, Pairs]]:
    pairs = stream.windows[ALL.name].pairs()
    dated = pairs[~(undated := np.isnan(pairs.prediction_time))]
    for start, rows in groups(period_starts(dated.prediction_time, by, zone).astype(np.int64)):
        yield start, dated[rows]
    if undated.any():
        yield None, pairs[undated]


def _name(start: float | None, by: Period, zone: str) -> str:
    if start is None:
        return UNDATED
    day = datetime.fromtimestamp(start, ZoneInfo(zone)).date()
    year, week, _ = day.isocalendar()
    return {
        "week": f"{year:04}-W{week:02}",
        "month": day.isoformat()[:7],
        "quarter": f"{day.year:04}-Q{(day.month + 2) // 3}",
        "half": f"{day.year:04}-H{(day.month + 5) // 6}",
        "year": f"{day.year:04}",
    }.get(by, day.isoformat())
