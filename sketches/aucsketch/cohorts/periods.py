"""Calendar periods in UTC. Weeks begin on Monday."""

from typing import Literal

import numpy as np

from aucsketch.arrays import Floats

Period = Literal["hour", "day", "week", "month", "quarter", "half", "year"]

DAY = 86_400.0
_SECONDS = {"hour": 3600.0, "day": DAY, "week": 7 * DAY}
_MONTHS = {"month": 1, "quarter": 3, "half": 6, "year": 12}
_FIRST_MONDAY = 4 * DAY


def period_starts(time: Floats, period: Period) -> Floats:
    """The start of the period that holds each finite Unix time."""
    if period in _MONTHS:
        return _month_starts(time, _MONTHS[period], 0)
    length = _SECONDS[period]
    # Exact for whole seconds, and ten times as fast as `//`.
    return np.floor((np.floor(time) - _FIRST_MONDAY) / length) * length + _FIRST_MONDAY


def period_end(start: float, period: Period) -> float:
    """The start of the next period."""
    if period in _MONTHS:
        return float(_month_starts(np.array([start]), _MONTHS[period], 1)[0])
    return start + _SECONDS[period]


def _month_starts(time: Floats, months: int, ahead: int) -> Floats:
    month = np.floor(time).astype(np.int64).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    first = (month // months + ahead) * months
    return first.astype("datetime64[M]").astype("datetime64[s]").astype(np.float64)
