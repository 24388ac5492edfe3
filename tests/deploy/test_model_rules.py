"""The shipped alerts about a model, under `promtool test rules` 2 and 3. Each test names every alert that fires."""

import re

import pytest
import yaml

from tests.deploy.alerts import DOWN, DROPPED, NOTICE, SHIFTED, STALLED, STOPPED, UNDEFINED, WHOLE, alert, pod
from tests.deploy.timeline import DAY, HOUR, Target, Timeline, during
from tests.support.prometheus import RULES


def test_one_drop_is_one_page_over_segments_signals_and_replicas(tmp_path):
    timeline = Timeline(tmp_path, 60)
    for name in "ab":
        daemon = Target(timeline, pod(name)).version(sequential=during(range(10, 20)), level=during(range(15, 30)))
        for segment, steps in ("country=DE", range(12, 25)), ("country=BR", range(5, 40)):
            daemon.add("drift_firing", during(steps), model="fraud", version="1", segment=segment, signal="level")
    timeline.expect([*range(5), *range(45, 60)])
    timeline.expect(range(5, 45), DROPPED)
    timeline.check()


def test_a_page_outlasts_a_restart_and_an_undefined_auc(tmp_path):
    timeline = Timeline(tmp_path, 60)
    Target(timeline, pod("a"), down=range(10, 13)).version(level=1, auc=lambda step: 0.7 if step < 20 else None)
    timeline.expect(range(60), DROPPED)
    timeline.check()


@pytest.mark.parametrize("outage", ["down", "gone"])
def test_a_page_outlasts_a_long_outage_and_ends_on_a_new_pod_that_has_recovered(tmp_path, outage):
    timeline = Timeline(tmp_path, 400, seconds=240)
    old = {"down": range(5, 370), "gone": range(370, 400)} if outage == "down" else {"gone": range(5, 400)}
    Target(timeline, pod("old"), **old).version(sequential=1)
    Target(timeline, pod("new"), gone=range(370)).version(sequential=during(range(380)))
    timeline.expect([*range(7), *range(372, 382)], DROPPED)
    timeline.expect(range(7, 372), DROPPED, DOWN)
    timeline.expect(range(382, 400))
    timeline.check()


def test_a_dead_sidecar_does_not_hide_the_recovery_that_another_reports(tmp_path):
    timeline = Timeline(tmp_path, 40)
    Target(timeline, pod("a"), down=range(5, 40))
    Target(timeline, pod("b")).version(level=during(range(20)))
    timeline.expect(range(10, 25), DROPPED, DOWN)
    timeline.expect(range(25, 40), DOWN)
    timeline.check()


def test_a_rollback_turns_the_page_into_a_notice_and_deleting_the_version_ends_that(tmp_path):
    def until_deleted(value):
        return lambda step: value(step) if step < 30 else None

    timeline = Timeline(tmp_path, 45)
    daemon = Target(timeline, pod("a")).version("0", level=0)
    daemon.version("1", serving=until_deleted(during(range(10))), level=until_deleted(lambda _: 1))
    timeline.expect(range(10), DROPPED)
    timeline.expect(range(15, 35), NOTICE)
    timeline.expect(range(35, 45))
    timeline.check()


def test_a_rollback_that_replaces_the_sidecars_ends_the_page(tmp_path):
    timeline = Timeline(tmp_path, 30)
    Target(timeline, pod("bad"), gone=range(10, 30)).version("1", level=1)
    Target(timeline, pod("good"), gone=range(8)).version("0", level=0)
    timeline.expect(range(15), DROPPED)
    timeline.expect(range(15, 30))
    timeline.check()


def test_a_superseded_version_never_pages(tmp_path):
    timeline = Timeline(tmp_path, 30)
    Target(timeline, pod("a")).version("2", level=0).version(serving=0, sequential=during(range(10, 30)), scores=1)
    timeline.expect(range(10))
    timeline.expect(range(10, 30), NOTICE)
    timeline.check()


def test_the_same_model_in_two_namespaces_is_two_models(tmp_path):
    timeline = Timeline(tmp_path, 3)
    Target(timeline, pod("a")).version(serving=0, level=1)
    Target(timeline, pod("b") | {"namespace": "staging"}).version(level=0)
    timeline.expect(range(3), NOTICE)
    timeline.check()


def test_only_a_lasting_shift_of_scores_warns(tmp_path):
    timeline = Timeline(tmp_path, 60)
    Target(timeline, pod("a")).version(scores=during([*range(2, 8), *range(20, 40)]))
    timeline.expect([*range(30), *range(45, 60)])
    timeline.expect(range(30, 45), SHIFTED)
    timeline.check()


@pytest.mark.parametrize(
    "figures",
    [{"positives": 0, "negatives": 5000}, {"positives": 0, "negatives": 0, "unlabelled_predictions_total": 900}],
)
def test_traffic_without_an_auc_warns(tmp_path, figures):
    timeline = Timeline(tmp_path, 90)
    daemon = Target(timeline, pod("a")).version(auc=lambda step: 0.8 if step >= 70 else None, **figures)
    daemon.arrivals("score", range(90))
    timeline.expect([*range(60), *range(75, 90)])
    timeline.expect(range(60, 75), UNDEFINED)
    timeline.check()


def test_stalled_labels_warn(tmp_path):
    timeline = Timeline(tmp_path, 140)
    daemon = Target(timeline, pod("a")).version(label_delay_seconds_sum=6000, label_delay_seconds_count=100)
    daemon.arrivals("score", range(140))
    daemon.arrivals("label", [*range(21), *range(120, 140)])
    timeline.expect([*range(98), *range(125, 140)])
    timeline.expect(range(98, 125), STALLED)
    timeline.check()


@pytest.mark.parametrize("labels", [range(140), range(21)], ids=["late labels go on", "labels stop too"])
def test_stopped_scores_give_one_warning(tmp_path, labels):
    timeline = Timeline(tmp_path, 140)
    daemon = Target(timeline, pod("a")).version().version("0", serving=0)
    daemon.arrivals("score", [0], version="0")
    daemon.arrivals("score", [*range(21), *range(120, 140)])
    daemon.arrivals("label", [*labels, *range(120, 140)])
    timeline.expect([*range(98), *range(125, 140)])
    timeline.expect(range(98, 125), STOPPED)
    timeline.check()


def test_a_model_that_gets_only_a_monthly_file_of_positives_is_quiet_until_two_are_missed(tmp_path):
    """With a wait of 45 days, release on maturity and missing labels taken as negative. A step is 6 hours."""
    timeline = Timeline(tmp_path, 4 * 190, seconds=6 * HOUR)

    def from_day(day, value, before=0):
        return lambda step: value if step >= 4 * day else before

    daemon = Target(timeline, pod("a")).version(
        positives=from_day(45, 100),
        negatives=from_day(45, 9900),
        auc=from_day(45, 0.9, None),
        unlabelled_predictions_total=from_day(45, 1_000_000),
        label_delay_seconds_sum=from_day(30, 1000 * 20 * DAY),
        label_delay_seconds_count=from_day(30, 1000),
    )
    daemon.arrivals("score", range(4 * 190))
    daemon.arrivals("label", [4 * day for day in (30, 61, 89, 120)])
    timeline.expect(range(3, 4 * 182, 4))
    timeline.expect(range(4 * 183, 4 * 190), STALLED)
    timeline.check()


def test_nights_and_weekends_are_learned_and_in_time_forgotten(tmp_path):
    """Three weeks of office hours, then four without a break. A step is 4 hours."""
    timeline = Timeline(tmp_path, 6 * 50, seconds=4 * HOUR)
    office = [step for step in range(6 * 21) if step // 6 % 7 < 5 and step % 6 in (2, 3, 4)]
    Target(timeline, pod("a")).version().arrivals("score", {*office, *range(6 * 21, 6 * 49)})
    timeline.expect(range(6 * 8, 6 * 49))
    timeline.expect([6 * 49 + 3], STOPPED)
    timeline.check()


@pytest.mark.parametrize("signal", ["early", "sequential"])
def test_the_model_as_a_whole_pages_though_its_bad_version_no_longer_serves(tmp_path, signal):
    timeline = Timeline(tmp_path, 60)
    Target(timeline, pod("a"), down=range(15, 30)).version("2").version(serving=0).whole(
        **{signal: during(range(5, 45))}
    )
    timeline.expect([*range(5), *range(50, 60)])
    timeline.expect([*range(5, 20), *range(35, 50)], WHOLE)
    timeline.expect(range(20, 35), WHOLE, DOWN)
    timeline.check()


@pytest.mark.parametrize(
    ("version", "whole", "page"),
    [
        (range(5, 30), range(5, 30), DROPPED),
        (range(5, 15), range(10, 30), DROPPED),
        (range(5, 30), range(10, 15), DROPPED),
        (range(5, 12), range(14, 30), DROPPED),
        (range(10, 30), range(5, 15), WHOLE),
        (range(10, 15), range(5, 30), WHOLE),
    ],
)
def test_a_fall_in_a_version_and_in_the_model_is_one_page_whichever_shows_it_first(tmp_path, version, whole, page):
    timeline = Timeline(tmp_path, 40)
    Target(timeline, pod("a")).version(level=during(version)).whole(early=during(whole))
    timeline.expect([*range(5), *range(35, 40)])
    timeline.expect(range(5, 35), page)
    timeline.check()


@pytest.mark.parametrize(("version", "whole"), [(range(30), range(10, 30)), (range(10, 30), range(30))])
def test_a_challenger_which_may_be_silenced_does_not_stand_for_the_model(tmp_path, version, whole):
    timeline = Timeline(tmp_path, 30)
    Target(timeline, pod("a")).version(level=during(version), champion_shared_ids=0).whole(early=during(whole))
    timeline.expect(range(10, 30), DROPPED, WHOLE)
    timeline.check()


def test_signals_without_labels_warn_and_never_page(tmp_path):
    timeline = Timeline(tmp_path, 30)
    Target(timeline, pod("a")).version(expected=1).version("0", serving=0, expected=1).whole(features=1, early=0)
    timeline.expect(range(10))
    expected = alert("ExpectedAUCDropped", "warning", model="fraud", version="1")
    timeline.expect(range(10, 30), expected, alert("FeatureChanged", "warning", model="fraud"))
    timeline.check()


def test_no_alert_silences_a_page_or_the_warning_of_another_serving_version():
    for rule in yaml.safe_load((RULES.parent / "alertmanager.yaml").read_text())["inhibit_rules"]:
        (silenced,) = (re.fullmatch('alertname=~?"(.+)"', matcher)[1] for matcher in rule["target_matchers"])
        assert not re.fullmatch(silenced, "AucwatchAUCDropped")
        if any(re.fullmatch(silenced, f"Aucwatch{name}") for name in ("ScoresShifted", "ExpectedAUCDropped")):
            assert "version" in rule["equal"]


def test_an_unwatched_model_warns_only_if_it_is_not_on_course(tmp_path):
    """A step is 6 hours. Each model has its estimate, and the days of its first release and of its warning."""
    models = {
        "on course": (120 * DAY, 0, None),
        "signals off": (None, 0, None),
        "slow labels": (0, 40, 40),
        "no estimate": (0, 0, 14),
        "too little traffic": (900 * DAY, 0, 14),
        "overdue": (10 * DAY, 0, 24),
    }
    timeline = Timeline(tmp_path, 4 * 50, seconds=6 * HOUR)
    daemon = Target(timeline, pod("a"), down=range(4 * 8, 4 * 10))
    for model, (ready, released, _) in models.items():
        daemon.add("model_watched", 0, model=model)
        daemon.add("model_ready_timestamp_seconds", ready, model=model)
        daemon.add("labelled_predictions_total", 0, model=model)
        daemon.add("unlabelled_predictions_total", during(range(4 * released, 4 * 50)), model=model)
    daemon.add("model_watched", during(range(4 * 20)), model="started anew")
    daemon.add("model_ready_timestamp_seconds", 0, model="started anew")
    warns = {model: day for model, (_, _, day) in models.items() if day} | {"started anew": 34}
    for day in range(11, 50):
        late = [alert("ModelUnwatched", "warning", model=model) for model in warns if day >= warns[model]]
        timeline.expect([4 * day + 2], *late)
    timeline.check()
