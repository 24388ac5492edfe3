import io
from datetime import UTC, datetime

import numpy as np
import pytest

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode import check, read_file, to_lines


def times(data, path, fields):
    batches = read_file(io.BytesIO(data), path, FieldMapping(fields), Settings())
    return check(list(batches), Settings(), None).batch.time.tolist()


@pytest.mark.parametrize("fields", [{}, {"time": "ts"}])
@pytest.mark.parametrize(
    ("folders", "date"),
    [
        ("year=2026/month=3/day=02", (2026, 3, 2)),
        ("year=2026/month=03/day=2/hour=14", (2026, 3, 2, 14)),
        ("year=2026/month=02/day=30", None),
        ("year=2026/month=03", None),
    ],
)
def test_folders_date_the_events_that_have_no_time(folders, date, fields):
    data = f"score,label,{fields.get('time', 'time')}\n1,1,\n1,1,1700000000\n".encode()
    expected = datetime(*date, tzinfo=UTC).timestamp() if date else np.nan
    np.testing.assert_equal(times(data, f"{folders}/a.csv", fields), [expected, 1.7e9])


def test_send_passes_the_date_on():
    stream = io.BytesIO(b"score,label\n1,1\n")
    (raw,) = read_file(stream, "year=2026/month=3/day=2/a.csv", FieldMapping(), Settings(), whole=True)
    ((event, header, _),) = to_lines(raw)
    assert times(header + event, "body", {}) == [datetime(2026, 3, 2, tzinfo=UTC).timestamp()]
