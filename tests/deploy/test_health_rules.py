"""The shipped alerts about the daemon, under `promtool test rules` 2 and 3. Each test names every alert that fires."""

import re

import pytest
import yaml

from tests.deploy.alerts import (
    DOWN,
    DROPPED,
    NOTICE,
    PARTIAL,
    REFUSING,
    REJECTIONS,
    RELOAD,
    SHIFTED,
    STALLED,
    STOPPED,
    UNDEFINED,
    alert,
    pod,
)
from tests.deploy.timeline import HOUR, Target, Timeline, during
from tests.support.outside import ROOT
from tests.support.prometheus import PROMTOOLS, RULES, promtool, shipped_rules


def test_the_rules_are_valid_and_each_alert_has_a_runbook_entry():
    for name in PROMTOOLS:
        promtool("check", "rules", "--lint-fatal", RULES, name=name)
    alerts = [rule for rule in yaml.safe_load(shipped_rules())["groups"][0]["rules"] if "alert" in rule]
    entries = re.findall(r"^### (Aucwatch\w+)$", (ROOT / "docs/alerts.md").read_text(), re.M)
    assert entries == [rule["alert"] for rule in alerts]
    assert [rule["annotations"]["runbook"] for rule in alerts] == [f"docs/alerts.md#{name.lower()}" for name in entries]
    assert all(f"#{rule['alert'].lower()}{{" in rule["annotations"]["runbook_url"] for rule in alerts)


def test_every_other_alert_outlasts_an_outage_too(tmp_path):
    timeline = Timeline(tmp_path, 240)
    daemon = Target(timeline, pod("a"), down=range(120, 200), writes=0).version(scores=1, positives=0, negatives=500)
    daemon.version("0", serving=0, level=1)
    daemon.arrivals("score", range(240))
    daemon.arrivals("label", [0])
    daemon.add("serving", 1, model="churn")
    daemon.add("last_score_timestamp_seconds", 0, model="churn")
    daemon.add("refused_requests_total", lambda step: step * 60, reason="unauthorized")
    firing = NOTICE | {"version": "0"}, SHIFTED, UNDEFINED, STALLED, STOPPED | {"model": "churn"}, REJECTIONS, REFUSING
    timeline.expect([*range(100, 125), *range(205, 240)], *firing)
    timeline.expect(range(125, 205), *firing, DOWN)
    timeline.check()


def test_a_page_outlasts_a_broker_outage_and_the_catching_up_after_it(tmp_path):
    def shown(step):
        return None if step in range(5, 60) else 1

    timeline = Timeline(tmp_path, 70)
    daemon = Target(timeline, pod("a")).version(serving=shown, level=shown)
    daemon.add("kafka_up", lambda step: int(step not in range(5, 30)), group="aucwatch")
    daemon.add("source_up", lambda step: int(step not in range(5, 30)), source="kafka:aucwatch")
    daemon.add("kafka_rebuilding_partitions", during(range(30, 45)), group="aucwatch")
    daemon.add("kafka_hidden_models", during(range(45, 60)), group="aucwatch")
    timeline.expect([*range(20), *range(35, 70)], DROPPED)
    timeline.expect(range(20, 35), DROPPED, alert("KafkaUnreachable", "critical"))
    timeline.check()


@pytest.mark.parametrize(
    ("accepted", "rejected", "warns"), [(940, 60, True), (960, 40, False), (0, 60, True), (0, 0.2, False)]
)
def test_rejections_warn_from_five_percent_and_ten_events(tmp_path, accepted, rejected, warns):
    timeline = Timeline(tmp_path, 40)
    daemon = Target(timeline, pod("a"))
    daemon.add("events_total", lambda step: step * accepted, kind="pair")
    for reason in ("bad_score", "bad_label"):
        daemon.add("rejected_events_total", lambda step: step * rejected / 2, reason=reason)
    timeline.expect(range(11))
    timeline.expect(range(11, 40), *[REJECTIONS] * warns)
    timeline.check()


def test_a_full_disk_is_one_page(tmp_path):
    timeline = Timeline(tmp_path, 50)
    daemon = Target(timeline, pod("a"), writes=lambda step: int(step not in (2, 3, *range(10, 30))))
    daemon.add("refused_requests_total", lambda step: 100 * step, reason="writes_refused")
    timeline.expect([*range(15), *range(35, 50)])
    timeline.expect(range(15, 35), REFUSING)
    timeline.check()


def test_a_refused_config_warns_until_a_reload_succeeds_and_outlasts_an_outage(tmp_path):
    timeline = Timeline(tmp_path, 60)
    daemon = Target(timeline, pod("a"), down=range(20, 35))
    daemon.add("config_last_reload_successful", lambda step: int(step not in (2, 3, *range(10, 45))))
    timeline.expect([*range(15), *range(50, 60)])
    timeline.expect([*range(15, 25), *range(40, 50)], RELOAD)
    timeline.expect(range(25, 40), RELOAD, DOWN)
    timeline.check()


def test_a_pool_warns_when_it_stays_partial_longer_than_a_rollout_and_pages_when_it_is_down(tmp_path):
    timeline = Timeline(tmp_path, 80)
    pool = Target(timeline, pod("pool"), down=range(40, 55), writes=None)
    pool.add("pool_complete", lambda step: int(step not in (*range(2, 12), *range(20, 65))))
    timeline.expect([*range(35), *range(70, 80)])
    timeline.expect([*range(35, 45), *range(60, 70)], PARTIAL)
    timeline.expect(range(45, 60), PARTIAL, DOWN)
    timeline.check()


def test_other_programs_in_the_job_and_pods_that_are_scaled_away_are_not_down(tmp_path):
    timeline = Timeline(tmp_path, 30)
    Target(timeline, pod("a"))
    Target(timeline, pod("b"), down=[9], gone=range(10, 30))
    timeline.add("up", pod("database"), 0)
    timeline.expect(range(30))
    timeline.check()


def test_a_daemon_that_has_never_answered_is_known_by_its_job(tmp_path):
    timeline = Timeline(tmp_path, 10)
    Target(timeline, {"job": "aucwatch", "instance": "a:9282"}, down=range(10))
    timeline.expect(range(5, 10), {"alertname": "AucwatchDown", "severity": "critical", "job": "aucwatch"})
    timeline.check()


def test_a_removed_deployment_is_forgotten_after_a_week(tmp_path):
    timeline = Timeline(tmp_path, 24 * 8, seconds=HOUR)
    Target(timeline, pod("a"), gone=range(1, 24 * 8))
    timeline.expect(range(2, 24 * 7), DOWN)
    timeline.expect(range(24 * 7 + 1, 24 * 8))
    timeline.check()


@pytest.mark.parametrize(
    ("name", "minutes", "metric", "well", "ill", "labels"),
    [
        ("JoinFailing", 15, "join_failing", 0, 1, {"model": "fraud"}),
        ("SourceFailing", 15, "source_up", 1, 0, {"source": "sql:outcomes"}),
        ("ForwarderStuck", 10, "forward_failing", 0, 1, {}),
        ("ForwarderStuck", 10, "forward_oldest_age_seconds", 60, 400, {}),
        ("ForwarderSilent", 15, "forwarders", 0, 2, {"state": "silent"}),
        ("CredentialsUnusable", 5, "credentials_usable", 1, 0, {}),
    ],
)
def test_a_lasting_fault_warns_and_a_brief_one_does_not(tmp_path, name, minutes, metric, well, ill, labels):
    timeline = Timeline(tmp_path, 50)
    daemon = Target(timeline, pod("a"))
    daemon.add(metric, lambda step: ill if step in (2, 3, 4, *range(10, 40)) else well, **labels)
    daemon.add("forwarders", 3, state="reporting")
    kept = {key: value for key, value in labels.items() if key != "state"}
    timeline.expect([*range(10 + minutes), *range(45, 50)])
    timeline.expect(range(10 + minutes, 45), alert(name, "warning", **kept))
    timeline.check()
