"""From degraded events to a notification, through the shipped rules and the docs' set-up, with only durations cut."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
import yaml

from aucwatch.commands.demo import causes
from aucwatch.commands.demo.feed import Feed
from aucwatch.commands.demo.traffic import SETTINGS
from aucwatch.config.model import Config
from tests.deploy.snippets import shell, snippets
from tests.support.daemon import ClockedDaemon, DaemonProcess
from tests.support.drifting import simulate
from tests.support.outside import ROOT, eventually, free_port, program
from tests.support.prometheus import Alertmanager, Prometheus, shipped_rules

CONFIG = {"defaults": {"windows": [5000], "segments": ["country"], "reference": {"first": 20_000}}}
# An alert may fire before Prometheus has found its Alertmanager.
RESEND = ["--rules.alert.resend-delay=1s"]


@pytest.fixture
def webhook():
    class Receive(BaseHTTPRequestHandler):
        def do_POST(self):
            server.notifications.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receive) as server:
        server.notifications = []
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def routing(webhook):
    config = yaml.safe_load((ROOT / "deploy/prometheus/alertmanager.yaml").read_text())
    config["route"] |= {"group_wait": "0s", "group_interval": "250ms"}
    for receiver in config["receivers"]:
        receiver["webhook_configs"] = [{"url": f"http://127.0.0.1:{webhook.server_port}/"}]
    return config


def traffic(random, size, auc):
    pairs, countries = simulate(random, size, auc, prevalence=0.3), random.choice(["DE", "BR"], size)
    return [
        {"model": "fraud", "version": "7", "score": score, "label": label, "country": country}
        for score, label, country in zip(pairs.score.tolist(), pairs.label.tolist(), countries.tolist(), strict=True)
    ]


def test_a_drop_pages_once_outlasts_a_crash_and_resolves_on_recovery(tmp_path, webhook):
    def notified(name):
        return [found for found in webhook.notifications if found["groupLabels"]["alertname"] == f"Aucwatch{name}"]

    def statuses(name):
        return [found["status"] for found in notified(name)]

    random, rules = np.random.default_rng(1), tmp_path / "rules.yaml"
    rules.write_text(re.sub(r"\b(for|keep_firing_for): \w+", r"\1: 1500ms", shipped_rules()))
    with (
        DaemonProcess(tmp_path / "daemon", CONFIG, listen=f"127.0.0.1:{free_port()}") as daemon,
        Alertmanager(tmp_path / "alertmanager", routing(webhook)) as alertmanager,
        Prometheus(tmp_path / "prometheus", [daemon.url], [rules], alertmanager) as prometheus,
    ):
        daemon.post(traffic(random, 50_000, 0.85))
        eventually(lambda: prometheus.api("alertmanagers")["activeAlertmanagers"])
        eventually(lambda: prometheus.value("aucwatch:auc_dropped") == 0)
        assert webhook.notifications == []

        daemon.post(traffic(random, 10_000, 0.65))
        (page,) = eventually(lambda: notified("AUCDropped"))
        assert (page["receiver"], page["status"]) == ("pager", "firing")
        (alert,) = page["alerts"]
        assert "Model fraud, version 7, has ranked worse than its reference, by as" in alert["annotations"]["summary"]
        assert prometheus.value('sum(aucwatch_drift_firing{signal=~"sequential|level"})') == 6

        daemon.kill()
        eventually(lambda: statuses("Down") == ["firing"])
        # For twice as long as keep_firing_for.
        eventually(lambda: prometheus.query("count_over_time(aucwatch:held_alerts{model='fraud'}[1m]) > 12"))
        daemon.start()
        eventually(lambda: statuses("Down") == ["firing", "resolved"])
        assert statuses("AUCDropped") == ["firing"]

        daemon.post(traffic(random, 40_000, 0.87))
        eventually(lambda: statuses("AUCDropped") == ["firing", "resolved"])
        assert [found["receiver"] for found in webhook.notifications].count("pager") == 4
        assert {rule["health"] for rule in prometheus.api("rules")["groups"][0]["rules"]} == {"ok"}


def test_the_set_up_in_the_docs_notifies_with_links_that_keep_names_as_text(tmp_path, webhook):
    model, version = 'a&version=b #"<i>{{ . }}%20模型', "1 + 2/3?"
    for name, release in ("prometheus", "prometheus3"), ("alertmanager", "alertmanager"):
        (tmp_path / name).symlink_to(program(release))
    with DaemonProcess(tmp_path / "daemon", {"defaults": {"reference": {"auc": 0.85}}}) as daemon:
        names = {"model": model, "version": version}
        daemon.post([pair | names for pair in traffic(np.random.default_rng(1), 10_000, 0.65)])
        script = re.sub(r": \d+s\b", ": 1s", "".join(snippets("guides/watch-a-model.md", "Get paged")))
        ports = {9282: urlsplit(daemon.url).port, 5001: webhook.server_port, 9090: free_port(), 9093: free_port()}
        script = re.sub(r"(?<=127.0.0.1:)\d+", lambda port: str(ports[int(port[0])]), script)
        with shell(script, tmp_path) as started:
            assert started.wait(30) == 0
            (alert,) = eventually(lambda: webhook.notifications)[0]["alerts"]

    assert alert["labels"]["alertname"] == "AucwatchAUCDropped"
    assert (
        f"Model {model}, version {version}, has ranked worse than its reference, by" in alert["annotations"]["summary"]
    )
    assert re.search(r"Its lowest window, \w+, has an AUC of 0\.6\d\d\.", alert["annotations"]["description"])
    page, _, chosen = alert["annotations"]["status_url"].partition("#")
    assert page == "https://aucwatch.example.org/"
    assert parse_qs(chosen) == {"model": [model], "version": [version]}
    assert re.fullmatch(r"[\w%+=&.-]+", chosen, re.ASCII)
    assert alert["annotations"]["runbook_url"] == "https://git.example.org/aucwatch/docs/alerts.md#aucwatchaucdropped"
    assert alert["generatorURL"].startswith("https://prometheus.example.org/")
    assert webhook.notifications[0]["externalURL"] == "https://alertmanager.example.org"


def test_each_fall_in_the_demo_is_one_page_that_says_how_far_since_when_and_why(tmp_path, webhook, monkeypatch):
    def pages():
        return [alert for found in webhook.notifications if found["receiver"] == "pager" for alert in found["alerts"]]

    rules = tmp_path / "rules.yaml"
    rules.write_text(shipped_rules().replace("$externalLabels.aucwatch_url", '"https://aucwatch.example.org/"'))
    monkeypatch.setattr("tests.support.daemon.load_config", lambda _: Config(settings=SETTINGS))
    with ClockedDaemon(tmp_path / "daemon", in_memory=True) as daemon:
        feed = Feed(daemon.daemon)
        for _ in range(causes.NO_INCOME.stop):
            daemon.advance(1)
            feed.send_second(daemon.now)
        with (
            Alertmanager(tmp_path / "alertmanager", routing(webhook)) as alertmanager,
            Prometheus(tmp_path / "prometheus", [daemon.url], [rules], alertmanager, "1s", RESEND) as prometheus,
        ):
            eventually(lambda: len(pages()) >= 4)
            assert {rule["health"] for rule in prometheus.api("rules")["groups"][0]["rules"]} == {"ok"}
            assert prometheus.value('count(ALERTS{severity="critical"})') == len(pages()) == 4
        projected, loans_auc = daemon.metric("projected_auc"), daemon.metric("auc", model="loans")

    text = {page["labels"]["model"]: "{summary} {description}".format(**page["annotations"]) for page in pages()}
    assert re.fullmatch(
        r"Model chargebacks as a whole has ranked worse than its reference, by as much as 0\.1\d\d of AUC\. "
        r"It seems to have begun with version week-8\. "
        r"The first affected predictions were made about 2026-02-1[89] 00:00 UTC\. "
        r"This is an early warning, from the labels so far\. "
        rf"The predictions since the fall began are heading for an AUC of {projected:.3f} "
        r"\(0\.\d\d to 0\.\d\d\)\. The status .*",
        text["chargebacks"],
    )
    links = {page["labels"]["model"]: page["annotations"]["status_url"] for page in pages()}
    assert links["chargebacks"] == "https://aucwatch.example.org/#model=chargebacks&version=week-8"
    assert text["loans"].startswith("Model loans, version 1, has ranked worse")
    assert "The scores no longer mean what they did" in text["loans"]
    assert f"Its lowest window, 5000, has an AUC of {loans_auc:.3f}." in text["loans"]
    assert "The feature income is missing more or less often." in text["loans"]
    assert "It began with the mix of cases" in text["cards"]
    assert "It fell most where country is BR." in text["fraud"]


def test_only_an_unwatched_model_with_signals_says_when_it_will_be_watched(tmp_path):
    models = {
        "slow": {"labels": {"wait": "90d", "release": "on_maturity"}, "reference": {"first": 20}},
        "unknown": {},
        "off": {"drift": {"enabled": False}},
        "watched": {"reference": {"auc": 0.8}},
    }
    with ClockedDaemon(tmp_path, {"models": models}) as daemon:
        daemon.post(
            [
                {"model": name, "id": n, "score": 0.5, "time": daemon.now - n}
                for name in models
                for n in range(200, 0, -1)
            ]
        )
        daemon.post([pair | {"model": "watched"} for pair in traffic(np.random.default_rng(1), 10_000, 0.8)])
        ready = {name: daemon.metric("model_ready_timestamp_seconds", model=name) for name in models}
        slow = pytest.approx(daemon.now + 90 * 86400, abs=3600)
    assert ready == {"slow": slow, "unknown": 0, "off": None, "watched": None}


def test_a_late_label_does_not_pass_for_a_new_score(tmp_path):
    with ClockedDaemon(tmp_path) as daemon:
        scored = daemon.now
        daemon.post([{"id": "a", "score": 0.5, "time": scored - 60}])
        daemon.advance(7200)
        daemon.post([{"id": "a", "label": 1}])
        daemon.restart()
        assert daemon.metric("last_score_timestamp_seconds") == scored
        assert daemon.metric("last_event_timestamp_seconds") == scored + 7200
