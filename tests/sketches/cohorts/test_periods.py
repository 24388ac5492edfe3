from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from aucsketch.cohorts.periods import period_end, period_starts

MONTHS = {"month": 1, "quarter": 3, "half": 6, "year": 12}


def by_the_calendar(time, period):
    hour = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time)).replace(minute=0, second=0, microsecond=0)
    day = hour.replace(hour=0)
    if period in MONTHS:
        return day.replace(day=1, month=day.month - (day.month - 1) % MONTHS[period]).timestamp()
    return {"hour": hour, "day": day, "week": day - timedelta(day.weekday())}[period].timestamp()


@pytest.mark.parametrize("period", ["hour", "day", "week", *MONTHS])
def test_periods_follow_the_calendar(period):
    time = np.append(np.random.default_rng(0).uniform(-1e9, 4e9, 200), [0, -0.5, 1_709_251_199.5, 1_709_251_200])
    starts = period_starts(time, period).tolist()
    assert starts == [by_the_calendar(one, period) for one in time.tolist()]
    for start in starts:
        end = period_end(start, period)
        assert [by_the_calendar(end - 1, period), by_the_calendar(end, period)] == [start, end]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Sao_Paulo", "Asia/Kathmandu", "America/Havana"])
@pytest.mark.parametrize("period", ["hour", "day", "week", *MONTHS])
def test_periods_follow_a_zones_calendar_through_changes_of_the_clocks(period, zone):
    def name(time):
        at = datetime.fromtimestamp(time, ZoneInfo(zone))
        if period in MONTHS:
            return at.year, (at.month - 1) // MONTHS[period]
        return {"hour": (at.date(), at.hour, at.fold), "day": at.date(), "week": at.isocalendar()[:2]}[period]

    time = np.arange(1_508_000_000, 1_522_500_000, 3000.0)  # From October 2017 to March 2018.
    starts = period_starts(time, period, zone).tolist()
    assert list(map(name, starts)) == list(map(name, time.tolist()))
    for start in sorted(set(starts))[:: 40 if period == "hour" else 1]:
        end = period_end(start, period, zone)
        assert name(start - 1) != name(start) == name(end - 1) != name(end)
