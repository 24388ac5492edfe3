"""Cohorts and corrections over HTTP."""

from tests.support.daemon import ClockedDaemon
from tests.support.rig import DAY

LABELS = {"wait": "10d", "cohort": "day", "horizons": ["2d"]}


def labelled(daemon, ids, label=lambda n: n % 2):
    daemon.post([{"id": n, "score": n % 2} for n in ids] + [{"id": n, "label": label(n)} for n in ids])


def test_a_horizon_is_picked_by_its_length_and_an_unknown_one_is_refused(tmp_path):
    with ClockedDaemon(tmp_path, {"defaults": {"labels": LABELS}}, in_memory=True) as daemon:
        labelled(daemon, range(4))
        assert [(row["horizon"], row["auc"]) for row in daemon.get("/v1/cohorts?horizon=48h").json["cohorts"]] == [
            ("2d", 1)
        ]
        for horizon, cause in ("3d", "2d, 10d"), ("soon", "horizon"):
            reply = daemon.get(f"/v1/cohorts?horizon={horizon}")
            assert (reply.status, cause in reply.text) == (400, True)
        assert daemon.request("DELETE", "/v1/signals?model=default").status == 200
        assert daemon.request("DELETE", "/v1/signals").status == 400


def test_a_label_taken_back_makes_no_counter_fall(tmp_path):
    with ClockedDaemon(tmp_path, {"defaults": {"labels": LABELS}}, in_memory=True) as daemon:
        labelled(daemon, range(4))
        daemon.post([{"id": 0, "label": None, "replace": True}])
        assert (daemon.metric("labelled_predictions_total"), daemon.metric("pending_predictions")) == (4, 1)
        labelled(daemon, [4, 5])
        assert (
            daemon.metric("labelled_predictions_total") == daemon.report()["versions"][0]["labelled_predictions"] == 5
        )


def test_a_correction_works_while_its_prediction_is_kept_and_then_does_not_pass_for_applied(tmp_path):
    with ClockedDaemon(tmp_path, {"defaults": {"labels": LABELS, "retention": "20d"}}, in_memory=True) as daemon:
        labelled(daemon, range(4))
        daemon.advance(19 * DAY)
        answer = daemon.post([{"id": 0, "label": 1, "replace": True}]).json
        assert (answer["corrected"], answer["warnings"], daemon.window()["positives"]) == (1, [], 3)
        for _ in range(3):
            daemon.advance(DAY)
        answer = daemon.post([{"id": 2, "label": 1, "replace": True}]).json
        assert (answer["corrected"], daemon.window()["positives"]) == (0, 3)
        assert "found no prediction" in answer["warnings"][0]


def test_cohorts_whose_rows_were_evicted_early_give_no_gauge(tmp_path):
    with ClockedDaemon(tmp_path, {"defaults": {"labels": LABELS}, "limits": {"ids": 30}}, in_memory=True) as daemon:
        for day, count in enumerate((20, 20, 30)):
            daemon.post([{"id": 100 * day + n, "score": n % 2, "label": n % 2} for n in range(count)])
            daemon.advance(DAY)
        daemon.advance(3 * DAY)
        cohorts = daemon.get("/v1/cohorts?horizon=2d").json["cohorts"]
        assert [(row["positives"], row["complete"]) for row in cohorts] == [(10, False), (10, False), (15, True)]
        assert daemon.report()["horizons"][0]["auc"] is None
        assert daemon.metric("forgotten_ids_total") == daemon.metric("evicted_predictions_total") == 40
