"""Old events that are sent to a daemon fill in their own time on its timeline."""

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.daemon import START, ClockedDaemon
from tests.support.outside import eventually
from tests.support.questions import as_csv, payments

DAY = 86_400
CONFIG = {"defaults": {"windows": [1000, "20d"], "segments": ["country"]}}
YEAR = payments(10_008, broken_from=5000, start=START - 366 * DAY, step=3150)


def timeline(daemon, query):
    eventually(lambda: not daemon.report()["recomputing"])
    [row] = daemon.get(f"/v1/history?{query}").json["history"]
    return [(pd.Timestamp(time).timestamp(), auc) for time, auc in zip(row["time"], row["auc"], strict=True)]


@pytest.mark.parametrize("how", ["in order", "newest first", "labels after"])
def test_a_year_that_is_sent_shows_as_that_year(tmp_path, how):
    parts = {
        "in order": [YEAR[:5000], YEAR[5000:]],
        "newest first": [YEAR[::-1]],
        "labels after": [YEAR.drop(columns="label"), YEAR[["id", "label"]]],
    }
    with ClockedDaemon(tmp_path, CONFIG) as daemon:
        for part in parts[how]:
            daemon.post(as_csv(part))
            daemon.advance(3)
            daemon.get("/v1/history")
        daemon.advance(3)
        windows = {
            "segment=&window=1000": lambda rows, time: rows[-1000:],
            "segment=country=DE&window=1000": lambda rows, time: rows[rows.country == "DE"][-1000:],
            "segment=&window=20d": lambda rows, time: rows[rows.time > time - 20 * DAY],
        }
        for query, window in windows.items():
            points = [point for point in timeline(daemon, f"version=&{query}") if point[0] < START]
            assert len(points) == 120
            assert points[0][0] < START - 360 * DAY < START - 2 * DAY < points[-1][0]
            for time, auc in points[::13]:
                held = window(YEAR[YEAR.time < time + 1], time)
                assert auc == pytest.approx(roc_auc_score(held.label, held.score), abs=1e-4)
        daemon.restart(after=60)
        assert timeline(daemon, f"version=&{query}")[:120] == points


def test_live_points_outlast_a_trickle_of_late_events(tmp_path):
    with ClockedDaemon(tmp_path, CONFIG, in_memory=True) as daemon:
        for minute in range(12):
            late = payments(5, seed=minute, start=START - 2 * DAY + minute * 300)
            daemon.post(as_csv(pd.concat([late, payments(20, seed=100 + minute, start=daemon.now, step=0)])))
            points = timeline(daemon, "version=&segment=&window=1000")
            daemon.advance(60)
    assert {time for time, _ in points if time >= START} == {START + 60 * minute for minute in range(12)}
