from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aucwatch.decode import parse_time
from aucwatch.decode.validate.times import parse_times

MOMENT = datetime(2026, 3, 2, 10, 15, 4, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2026, 3, 2, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("count", [1, 40])
@pytest.mark.parametrize(
    ("cell", "time_format", "expected"),
    [
        ("2026-03-02T10:15:04Z", None, MOMENT),
        ("2026-03-02t10:15:04z", None, MOMENT),
        ("2026-03-02 10:15:04", None, MOMENT),
        ("2026-03-02 10:15:04 UTC", None, MOMENT),
        ("2026-03-02 11:15:04+01", None, MOMENT),
        ("2026-03-02T04:45:04-0530", None, MOMENT),
        ("2026-03-02T10:15:04.250000999Z", None, MOMENT + 0.25),
        ("2026-03-02T10:15", None, MOMENT - 4),
        ("2026-03-01T23:59:60Z", None, MIDNIGHT),
        ("2026-03-02", None, MIDNIGHT),
        (1772446504, None, MOMENT),
        (1772446504250, None, MOMENT + 0.25),
        ("1772446504.5", None, MOMENT + 0.5),
        ("1772446504250", None, MOMENT + 0.25),
        (1772446504250000, None, MOMENT + 0.25),
        ("1772446504250000000", None, MOMENT + 0.25),
        ("02/03/2026", "%d/%m/%Y", MIDNIGHT),
        ("2026-03-02", "%d/%m/%Y", MIDNIGHT),
        (1772446504, "%d/%m/%Y", MOMENT),
        (20260302, "%Y%m%d", MIDNIGHT),
        ("46083.5", "excel", MIDNIGHT + 43200),
        (12, "%s", 12),
        *((cell, None, None) for cell in (46083, 20260302, 202603021015, "20260302101504", 1772446504e7, -5, 10**400)),
        *((cell, None, None) for cell in ("2026-13-02", "2026-02-29", "2026-03-02T24:00:00Z", "2026-03-02 10:15 CET")),
        ("13/13/2026", "%d/%m/%Y", None),
        (2026133010, "%Y%m%d%H", None),
    ],
    ids=lambda value: repr(value)[:32],
)
def test_spellings(cell, time_format, expected, count):
    times, failed = parse_times([cell] * count, time_format)
    assert failed.tolist() == [expected is None] * count
    np.testing.assert_array_equal(times, [np.nan if expected is None else expected] * count)


zones = st.integers(-23 * 60, 23 * 60).map(lambda minutes: timezone(timedelta(minutes=minutes)))


@given(st.lists(st.datetimes(datetime(1800, 1, 1), datetime(2300, 1, 1), timezones=zones), min_size=1, max_size=20))
def test_columns_agree_with_datetime(moments):
    moments *= 30
    times, _ = parse_times([moment.isoformat() for moment in moments], None)
    assert times.tolist() == [moment.timestamp() for moment in moments]


@given(st.lists(st.tuples(st.integers(0, 28), st.sampled_from("01369-+: \né")), max_size=12))
def test_a_damaged_time_reads_the_same_in_a_column_as_alone(changes):
    text = "2024-02-29T23:59:59.123+01:30"
    cells = [text] * 40 + [text[:place] + character + text[place + 1 :] for place, character in changes] + [None, 1.7e9]
    times, failed = parse_times(cells, None)
    for cell, time, bad in zip(cells, times, failed, strict=True):
        if bad:
            with pytest.raises(ValueError, match="time"):
                parse_time(cell)
        else:
            assert np.isnan(time) if cell is None else time == parse_time(cell)
