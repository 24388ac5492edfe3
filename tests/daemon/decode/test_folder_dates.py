import io
from datetime import UTC, datetime

import numpy as np
import pytest

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode import check, read_file, to_lines
from tests.daemon.decode.ways import BASE, auc, every_file


def times(data, path, fields, now=None):
    batches = read_file(io.BytesIO(data), path, FieldMapping(fields), Settings())
    return check(list(batches), Settings(), now).batch.time.tolist()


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
    assert times(header + event, "body", {"time": "date"}) == [datetime(2026, 3, 2, tzinfo=UTC).timestamp()]
    assert np.isnan(times(header + event, "body", {})).all()


@pytest.mark.parametrize(("fields", "dated"), [({}, False), ({"time": "date"}, True), ({"time": "day"}, True)])
def test_a_daemon_keeps_the_time_of_arrival_unless_the_folders_are_named(fields, dated):
    midnight = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
    found = times(b"score,label\n1,1\n", "year=2026/month=3/day=2/a.csv", fields, now=midnight + 50_000)
    np.testing.assert_equal(found, [midnight if dated else np.nan])


@every_file
@pytest.mark.parametrize("folder", ["id=42", "time=1200", "weight=balanced"])
def test_a_folder_that_names_a_run_fills_nothing(read, folder):
    found = read([{"score": score, "label": label} for score, label in BASE], name=f"{folder}/a")
    assert (auc(found), set(found.column("id", "time")), found.notices) == (pytest.approx(6 / 9), {(None, None)}, [])


def test_a_folder_gives_no_score_or_label_that_cannot_be_one():
    assert len(times(b"id,score,label\na,1,\na,,1\n", "label=churn/score=raw/a.csv", {})) == 2
