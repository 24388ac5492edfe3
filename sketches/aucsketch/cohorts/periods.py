"""Calendar periods in a time zone, such as "Europe/Paris". Weeks begin on Monday.

A wall time is what the zone's clocks show, as the Unix time at which they would show it in UTC.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from aucsketch.arrays import Floats

Period = Literal["hour", "day", "week", "month", "quarter", "half", "year"]

DAY = 86_400.0
_SECONDS = {"hour": 3600.0, "day": DAY, "week": 7 * DAY}
_MONTHS = {"month": 1, "quarter": 3, "half": 6, "year": 12}
_FIRST_MONDAY = 4 * DAY
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DATETIME_RANGE = -6e10, 2.5e11


def period_starts(time: Floats, period: Period, zone: str = "UTC") -> Floats:
    """The start of the period that holds each finite Unix time."""
    if zone == "UTC":
        return _starts(time, period)
    wall = to_wall(time := np.floor(time), zone)
    if period == "hour":  # The hour that autumn repeats is two periods.
        return time - (wall - _starts(wall, period))
    starts, places = np.unique(_starts(wall, period), return_inverse=True)
    return from_wall(starts, zone)[places]


def period_end(start: float, period: Period, zone: str = "UTC") -> float:
    """The start of the next period."""
    if period == "hour":
        return start + _SECONDS[period]
    return float(from_wall(_starts(to_wall(np.array([start]), zone), period, ahead=1), zone)[0])


def period_name(start: float | None, period: Period, zone: str = "UTC") -> str:
    """None stands for events with no time."""
    if start is None:
        return "undated"
    moment = datetime.fromtimestamp(start, ZoneInfo(zone))
    year, week, _ = (day := moment.date()).isocalendar()
    return {
        "hour": moment.isoformat(timespec="minutes").replace("+00:00", "Z"),
        "week": f"{year:04}-W{week:02}",
        "month": day.isoformat()[:7],
        "quarter": f"{day.year:04}-Q{(day.month + 2) // 3}",
        "half": f"{day.year:04}-H{(day.month + 5) // 6}",
        "year": f"{day.year:04}",
    }.get(period, day.isoformat())


def to_wall(time: Floats, zone: str) -> Floats:
    return time if zone == "UTC" else time + _offsets(time, lambda moment: moment.astimezone(ZoneInfo(zone)))


def from_wall(wall: Floats, zone: str) -> Floats:
    """A wall time that a change of the clocks skips or repeats has the offset from before the change."""
    return wall if zone == "UTC" else wall - _offsets(wall, lambda moment: moment.replace(tzinfo=ZoneInfo(zone)))


def _offsets(time: Floats, in_zone: Callable[[datetime], datetime]) -> Floats:
    """The zone is asked about each day's ends, and about single times only on a day when the clocks change."""

    def ask(times: Floats) -> Floats:
        found = (in_zone(_EPOCH + timedelta(seconds=each)).utcoffset() for each in times.tolist())
        return np.array([offset.total_seconds() if offset else 0.0 for offset in found])

    time = np.floor(np.clip(time, *_DATETIME_RANGE))
    days, places = np.unique(np.floor(time / DAY) * DAY, return_inverse=True)
    first, last = ask(days), ask(days + DAY - 1)
    offsets, changing = first[places], (first != last)[places]
    offsets[changing] = ask(time[changing])
    return offsets


def _starts(wall: Floats, period: Period, ahead: int = 0) -> Floats:
    if months := _MONTHS.get(period):
        month = np.floor(wall).astype(np.int64).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
        first = (month // months + ahead) * months
        return first.astype("datetime64[M]").astype("datetime64[s]").astype(np.float64)
    length = _SECONDS[period]
    # Exact for whole seconds, and ten times as fast as `//`.
    return np.floor((np.floor(wall) - _FIRST_MONDAY) / length) * length + (_FIRST_MONDAY + ahead * length)
