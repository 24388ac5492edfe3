"""Replicas that do not mean the same by a window."""

import math

import pytest

from aucwatch.monitor.commands import Choose
from aucwatch.monitor.policy import Policy
from aucwatch.sources.kafka.status import Status

EVENTS = [{"score": 0.9, "label": 1, "country": "DE"}, {"score": 0.2, "label": 0, "country": "DE"}]


def differences(report):
    return [(found["replica"], found["setting"], found["left_out"]) for found in report["pool"]["differences"]]


@pytest.mark.parametrize(
    ("settings", "keys"),
    [
        ({"higher_score": "negative"}, ["higher_score"]),
        ({"weighted": True}, ["weighted"]),
        ({"positive_label": 0, "negative_label": 1}, ["negative_label", "positive_label"]),
        ({"ignored_label": ["declined"]}, ["ignored_label"]),
        ({"labels": {"sample": 0.5}}, ["labels.sample"]),
        ({"labels": {"wait": "7d"}}, ["labels.wait"]),
        ({"labels": {"release": "on_maturity", "missing": "negative"}}, ["labels.missing", "labels.release"]),
    ],
)
def test_the_odd_one_is_left_out_and_named(replica, pool_of, settings, keys):
    odd = replica(EVENTS, **settings)
    pool = pool_of(odd, replica(EVENTS), replica(EVENTS))
    report = pool.look()
    (window,) = report["windows"]
    assert (window["auc"], window["positives"], window["replicas"], window["partial"]) == (1, 2, 2, True)
    assert differences(report) == [(odd.url, key, True) for key in keys]
    metrics = pool.metrics()
    assert 'aucwatch_auc{model="default",partial="true",segment="",version="",window="1000"} 1.0' in metrics
    assert f'aucwatch_pool_setting_differs{{model="default",replica="{odd.url}",setting="{keys[0]}"}} 1.0' in metrics
    assert "aucwatch_pool_complete 0.0" in metrics


@pytest.mark.parametrize(("cause", "keys"), [("positives", []), ("biased", ["labels.missing"])])
def test_learned_waits_may_differ_but_not_the_policy_in_force(replica, pool_of, cause, keys):
    daemons = replica(EVENTS), replica(EVENTS)
    for daemon, policy in zip(daemons, [Policy("positives", 3600, True), Policy(cause, 7200, True)], strict=True):
        daemon.daemon.writer.execute(Choose("default", policy)).result()
    report = pool_of(*daemons).look()
    assert differences(report) == [(daemons[1].url, key, True) for key in keys]
    assert [window["partial"] for window in report["windows"]] == [bool(keys)]


def test_classes_in_another_order_are_not_pooled(replica, pool_of):
    events = [{"score": [0.7, 0.2, 0.1], "label": "a"}]
    odd = replica(events, classes=["c", "b", "a"])
    report = pool_of(replica(events, classes=["a", "b", "c"]), odd).look()
    assert differences(report) == [(odd.url, "classes", True)]
    assert [(window["replicas"], window["partial"]) for window in report["windows"]] == [(1, True)] * 4


def test_another_threshold_costs_only_the_figures_that_need_it(replica, pool_of):
    odd = replica(EVENTS, threshold=0.95, max_fpr=0.2)
    report = pool_of(replica(EVENTS, threshold=0.5), odd).look()
    (window,) = report["windows"]
    assert (window["positives"], window["auc"], window["partial"]) == (2, 1, False)
    assert window["tpr"] is window["fpr"] is window["precision"] is window["partial_auc"] is None
    assert differences(report) == [(odd.url, "max_fpr", False), (odd.url, "threshold", False)]


def test_what_does_not_matter_is_no_difference(replica, pool_of):
    other = replica(EVENTS, positive_label=["yes", "true", 1], negative_label=[0, "no", "false"], retire_after="90d")
    elsewhere = replica([EVENTS[0] | {"model": "other"}], weighted=True)
    report = pool_of(replica(EVENTS), other, elsewhere).look()
    assert report["pool"]["complete"]
    assert [(window["model"], window["replicas"]) for window in report["windows"]] == [("default", 2), ("other", 1)]


@pytest.mark.parametrize("query", ["", "?window=1h&segment=country=DE"])
def test_a_window_or_segment_that_one_replica_does_not_keep_is_partial(replica, pool_of, query):
    rich, plain = replica(EVENTS, windows=[1000, "1h"], segments=["country"]), replica(EVENTS)
    report = pool_of(rich.url + query, plain.url + query).look()
    found = {(window["segment"], window["window"]): window["partial"] for window in report["windows"]}
    unfiltered = {("", "1000"): False, ("", "1h"): True, ("country=DE", "1000"): True}
    assert found == {("country=DE", "1h"): True} | ({} if query else unfiltered)


def test_a_segment_that_the_limit_may_have_kept_out_is_partial(replica, pool_of):
    events = [*EVENTS, EVENTS[0] | {"country": "FR"}]
    full = replica(events, {"segments": 1}, segments=["country"])
    report = pool_of(replica(events, segments=["country"]), full).look()
    assert [window["segment"] for window in report["windows"] if window["partial"]] == ["country=FR"]
    assert differences(report) == [(full.url, "limits.segments", True)]


def test_a_model_that_a_replica_hides_is_not_sent_and_is_partial(replica, pool_of):
    events = [*EVENTS, EVENTS[0] | {"model": "other"}]
    moving = replica(events)
    moving.daemon.hidden_models = lambda: frozenset({"default"})
    report = pool_of(replica(events), moving).look()
    assert [(window["positives"], window["partial"]) for window in report["windows"]] == [(1, True), (2, False)]
    assert report["pool"]["withheld"] == [{"model": "default", "replica": moving.url}]
    assert not report["pool"]["complete"]


@pytest.mark.parametrize(
    ("status", "partial"),
    [
        (Status(), True),
        (Status(lease=math.inf), True),
        (Status(lease=math.inf, owning=True, rebuilding=frozenset({1})), True),
        (Status(owning=True), True),
        (Status(lease=math.inf, owning=True), False),
    ],
    ids=["not yet in the group", "in a rebalance", "rebuilding", "cut off", "caught up"],
)
def test_a_replica_that_cannot_name_the_models_it_lacks_makes_all_partial(replica, pool_of, status, partial):
    empty = replica()
    empty.daemon.hidden_models = status.hidden
    for query in ("", "?model=default"):
        report = pool_of(replica(EVENTS).url + query, empty.url + query).look()
        assert (report["windows"][0]["partial"], report["pool"]["complete"]) == (partial, not partial)
        assert report["pool"]["withheld"] == [{"model": "", "replica": empty.url}] * partial


def test_another_alert_rate_or_scorecard_costs_only_the_figures_that_need_it(replica, pool_of):
    odd = replica(EVENTS, alert_rate=0.5, higher_score="positive", scorecard={"points": 600, "odds": 50, "pdo": 20})
    report = pool_of(replica(EVENTS), odd).look()
    (window,) = report["windows"]
    assert (window["auc"], window["partial"]) == (1, False)
    assert window["recall_at_alert_rate"] is window["precision_at_alert_rate"] is None
    assert window["brier"] is window["log_loss"] is window["calibration_error"] is None
    assert differences(report) == [(odd.url, "alert_rate", False), (odd.url, "scorecard", False)]
