"""Figures for each calendar period of prediction time, in UTC."""

from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np

from aucsketch.arrays import Floats
from aucsketch.figures import champion_figures
from aucsketch.pairs import Pairs
from aucwatch.config.model import DAY
from aucwatch.config.values import ALL
from aucwatch.export.figures import WindowFigures, figures_of, options_of, with_reference
from aucwatch.export.view import View
from aucwatch.streams.joined import groups
from aucwatch.streams.stream import Stream

UNDATED = "undated"

_EPOCH = date(1970, 1, 1)


def period_figures(view: View, by: str) -> Iterator[WindowFigures]:
    """Every stream must have the window `all`. A row's `window` is the name of its period."""
    for stream in view.streams:
        rivals = dict(_by_period(champion, by)) if (champion := view.champion_of(stream)) else {}
        for period, pairs in _by_period(stream, by):
            figures = figures_of(pairs, stream.classes, options_of(stream.settings))
            if period in rivals:
                figures |= champion_figures(pairs, rivals[period], options_of(stream.settings))
            yield WindowFigures(stream.key, period, with_reference(figures, view.reference_auc(stream.key)))


def _by_period(stream: Stream, by: str) -> Iterator[tuple[str, Pairs]]:
    pairs = stream.windows[ALL.name].pairs()
    names, codes = _periods(pairs.prediction_time, by)
    for code, rows in groups(codes):
        yield names[code], pairs[rows]


def _periods(times: Floats, by: str) -> tuple[list[str], np.ndarray]:
    days, day_of_row = np.unique(np.floor(times / DAY), return_inverse=True)
    names = [UNDATED if np.isnan(day) else _name(_EPOCH + timedelta(day), by) for day in days.tolist()]
    distinct, period_of_day = np.unique(names, return_inverse=True)
    return distinct.tolist(), period_of_day[day_of_row]


def _name(day: date, by: str) -> str:
    if by == "week":
        year, week, _ = day.isocalendar()
        return f"{year:04}-W{week:02}"
    if by == "quarter":
        return f"{day.year:04}-Q{(day.month + 2) // 3}"
    return day.isoformat()[: 7 if by == "month" else 10]
