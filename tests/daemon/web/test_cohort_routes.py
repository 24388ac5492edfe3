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


def test_a_correction_for_a_forgotten_id_does_not_pass_for_applied(tmp_path):
    with ClockedDaemon(tmp_path, {"defaults": {"labels": LABELS}}, in_memory=True) as daemon:
        labelled(daemon, range(4))
        daemon.advance(11 * DAY)
        answer = daemon.post([{"id": 0, "label": 1, "replace": True}]).json
        assert (answer["corrected"], "labels.correct_for" in answer["warnings"][0]) == (0, True)


def test_cohorts_closed_for_lack_of_room_give_a_warning_and_no_gauge(tmp_path):
    config = {"defaults": {"labels": LABELS}, "limits": {"cohort_pairs": 10}}
    with ClockedDaemon(tmp_path, config, in_memory=True) as daemon:
        for day in range(3):
            labelled(daemon, range(100 * day, 100 * day + (4 if day == 2 else 20)))
            daemon.advance(DAY)
        daemon.advance(3 * DAY)
        report = daemon.report()
        assert [row["complete"] for row in daemon.get("/v1/cohorts?horizon=2d").json["cohorts"]] == [False, False, True]
        assert report["horizons"][0]["auc"] is None
        assert any("limits.cohort_pairs" in warning for warning in report["warnings"])
