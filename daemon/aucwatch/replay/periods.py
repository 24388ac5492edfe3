"""Figures for each calendar period of prediction time, in UTC."""

from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np

from aucsketch.arrays import Floats
from aucsketch.figures import binary_figures, champion_figures, multiclass_figures
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucwatch.config.model import DAY
from aucwatch.config.values import ALL
from aucwatch.engine.engine import Engine
from aucwatch.export.report import WindowFigures
from aucwatch.export.windows import EVERYTHING, options_of, selected_streams, with_reference
from aucwatch.streams.joined import groups
from aucwatch.streams.stream import Stream

UNDATED = "undated"

_EPOCH = date(1970, 1, 1)


def period_figures(engine: Engine, by: str) -> list[WindowFigures]:
    """Every stream must have the window `all`. A row's `window` is the name of its period."""
    with engine.reading():
        return [row for stream in selected_streams(engine, EVERYTHING) for row in _rows(engine, stream, by)]


def _rows(engine: Engine, stream: Stream, by: str) -> Iterator[WindowFigures]:
    key, settings = stream.key, stream.settings
    rivals: dict[str, Pairs] = {}
    if stream.binary and settings.champion is not None and settings.champion != key.version:
        champion = engine.catalog.streams.get(key._replace(version=settings.champion))
        rivals = dict(_by_period(champion, by)) if champion else {}
    for period, pairs in _by_period(stream, by):
        if stream.binary:
            table = ScoreTable.from_pairs(pairs.score, pairs.label, pairs.weight)
            figures = binary_figures(table, options_of(settings))
        else:
            figures = multiclass_figures(pairs, len(settings.classes or ()))
        if period in rivals:
            figures |= champion_figures(pairs, rivals[period])
        yield WindowFigures(key, period, with_reference(engine, stream, figures))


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
