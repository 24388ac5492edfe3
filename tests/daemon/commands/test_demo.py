import pytest

from aucwatch.commands.demo import causes, early
from aucwatch.commands.demo.feed import Feed
from aucwatch.commands.demo.traffic import CYCLE, DEGRADED, SETTINGS
from aucwatch.config.model import Config
from aucwatch.export.report import Report
from aucwatch.service.daemon import Daemon
from tests.support.daemon import START, DaemonProcess, tick_fully
from tests.support.outside import eventually


@pytest.fixture(scope="module")
def reports():
    """The report at chosen seconds of two cycles."""
    now, found, crashes = START, {}, []
    daemon = Daemon(lambda: Config(settings=SETTINGS), in_memory=True, now=lambda: now)
    daemon.start(crashes.append)
    try:
        feed = Feed(daemon)
        for second in range(1, 2 * CYCLE):
            now += 1
            feed.send_second(now)
            daemon.writer.call(lambda: tick_fully(daemon.recorder)).result()
            if second % CYCLE in (1, 20, DEGRADED.start, DEGRADED.stop, causes.RAISED_CUT_OFF.stop, CYCLE - 5):
                found[second] = Report(daemon.view()).as_json()
    finally:
        daemon.stop()
    assert not crashes
    return found


def firing(report, models=("fraud", "churn")):
    return {
        (stream["model"], stream["version"], stream["segment"], signal)
        for stream in report["signals"]
        for signal, on in stream["firing"].items()
        if on and stream["model"] in models
    }


def of_first_two(rows):
    return [row for row in rows if row["model"] in ("fraud", "churn")]


def fires(report, model):
    return [event for event in report["drift"] if (event["model"], event["kind"]) == (model, "fire")]


def test_the_first_second_has_something_of_everything(reports):
    report = reports[1]
    assert min(report[key] for key in ("rejected", "pending_predictions", "pending_labels", "unmatched_labels")) > 0
    assert [version["unlabelled_predictions"] > 0 for version in of_first_two(report["versions"])] == [
        False,
        True,
        True,
    ]
    assert len(of_first_two(report["windows"])) == 2 * (3 + 4 + 4)
    for window in of_first_two(report["windows"]):
        assert None not in (window["auc"], window["brier"], window["tpr"])
        assert (window["champion_p_value"] is not None) == (window["version"] == "2")


def test_references_are_learned_in_plain_sight(reports):
    before, after = (
        [found for found in of_first_two(reports[second]["references"]) if not found["segment"]] for second in (1, 20)
    )
    assert [0 < found["progress"] < 1 for found in before] == [True, True]
    assert [found["progress"] for found in after] == [1, 1]


@pytest.mark.parametrize("start", [0, CYCLE])
def test_the_champion_alone_fires_and_recovers_in_each_cycle(reports, start):
    assert not firing(reports[start + DEGRADED.start], SETTINGS.models)
    during = firing(reports[start + DEGRADED.stop])
    assert {stream[:2] for stream in during} == {("fraud", "1")}
    assert {signal for _, _, segment, signal in during if not segment} == {"sequential", "level", "scores"}
    assert not firing(reports[start + CYCLE - 5], SETTINGS.models)


def test_brazil_falls_most(reports):
    blamed = [event["segments"] for event in reports[DEGRADED.stop]["drift"] if event["segments"]]
    assert {segments[0]["segment"] for segments in blamed} == {"country=BR"}


def test_the_bad_retrain_is_named_before_any_of_its_predictions_has_matured(reports):
    assert not fires(reports[1], early.NAME)
    report = reports[causes.RAISED_CUT_OFF.stop]
    (fire,) = fires(report, early.NAME)
    assert (fire["signal"], fire["versions"]) == ("early", [early.BAD_VERSION])
    (bad,) = (version for version in report["versions"] if version["version"] == early.BAD_VERSION)
    assert bad["pending_predictions"] == bad["predictions"] > 0


def test_the_broken_feature_is_named_and_the_raised_cut_off_is_put_down_to_the_mix(reports):
    loans, cards = (
        [fire for fire in fires(reports[2 * CYCLE - 5], model) if fire["signal"] == "level"]
        for model in causes.SETTINGS
    )
    assert [(fire["features"][0]["feature"], fire["features"][0]["change"]) for fire in loans] == [
        ("income", "missing")
    ] * 2
    assert [fire["drop_from_mix"] > fire["drop"] / 2 for fire in loans + cards] == [False, False, True, True]


def test_the_command_says_where_to_look_and_stops_cleanly(tmp_path):
    with DaemonProcess(tmp_path, command=("demo",), cwd=tmp_path) as demo:
        eventually(lambda: f"{demo.url}/v1/report" in demo.log)
        assert all(f"  {model} " in demo.log for model in SETTINGS.models.keys() - {"churn"})
        assert 0.8 < demo.metric("auc", model="fraud", version="1", segment="", window="5000") < 0.95
        accepted = demo.report()["accepted"]
        eventually(lambda: demo.report()["accepted"] > accepted)
        assert demo.stop() == 0
    assert "Traceback" not in demo.log
    assert not (tmp_path / "aucwatch-data").exists()


def test_every_segment_has_its_reference_before_the_drop(reports):
    assert {found["progress"] for found in of_first_two(reports[DEGRADED.start]["references"])} == {1}
    assert ("fraud", "1", "country=BR", "level") in firing(reports[DEGRADED.stop])
