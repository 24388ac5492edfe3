"""Every variable, query and annotation of the dashboards, on a real Prometheus that scrapes the demo."""

import math
import re
import time

import pytest

from aucwatch.commands.demo import early
from aucwatch.commands.demo.feed import Feed
from aucwatch.commands.demo.traffic import DEGRADED, SETTINGS
from aucwatch.config.model import Config
from tests.deploy.grafana import ALL, ALL_VALUE, DASHBOARDS, charts, fill, queries, query_variables
from tests.support.daemon import ClockedDaemon, DaemonProcess
from tests.support.kafka import Kafka
from tests.support.outside import eventually
from tests.support.prometheus import Prometheus, shipped_rules

AWKWARD = ['a"} or vector(1) or up{a="', "a.c", "abc", "a|abc", "back\\slash", "it's (new) [1]/2", ".*", "模型"]
# Where the demo's model `fraud` has nothing to show: another of its models, or another process.
OTHER_MODELS = {
    early.NAME: {"AUC by horizon", "Projected AUC"},
    "loans": {"Feature shift", "Features missing", "Each feature's own AUC"},
}
OTHER_TARGETS = {
    "other": {"State on disk", "Source backlog", "Kafka lag", "Sources"},
    "forwarder": {"Forwarder backlog", "Oldest event in a spool", "Spool in use"},
    "pool": {"Pool", "Replicas of the pool", "Labels that the pool misses"},
}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's daemon, on a clock that the test moves."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tests.support.daemon.load_config", lambda _: Config(settings=SETTINGS))
        with ClockedDaemon(tmp_path_factory.mktemp("demo"), in_memory=True) as daemon:
            yield daemon


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """A daemon with what the demo lacks: stored state, a Kafka source and awkward names."""
    with Kafka(tmp_path_factory.mktemp("kafka")) as kafka:
        kafka.create(scores=1)
        config = {"sources": [{"type": "kafka", "brokers": kafka.address, "topics": ["scores"]}]}
        with DaemonProcess(tmp_path_factory.mktemp("other"), config) as daemon:
            names = [*AWKWARD, "back`tick", "two\nlines"]
            daemon.post([{"model": name, "version": name, "score": y, "label": y} for name in names for y in (0, 1)])
            yield daemon


@pytest.fixture(scope="module")
def targets(tmp_path_factory, demo, other):
    folder = tmp_path_factory.mktemp("fleet")
    with (
        DaemonProcess(folder / "forwarder", {"forward": {"url": other.url}}) as forwarder,
        DaemonProcess(folder / "pool", command=("pool", demo.url, "--interval", "2s")) as pool,
    ):
        yield {"demo": demo.url, "other": other.url, "forwarder": forwarder.url, "pool": pool.url}


def instance(url):
    return url.split("//")[1]


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, demo, targets):
    def run(seconds):
        for _ in range(seconds):
            demo.advance(1)
            feed.send_second(demo.now)
        eventually(lambda: server.value("max(aucwatch_last_score_timestamp_seconds{model='fraud'})") == demo.now)

    with Prometheus(tmp_path_factory.mktemp("prometheus"), targets.values(), interval="1s") as server:
        feed = Feed(demo.daemon)
        run(DEGRADED.start)
        run(len(DEGRADED))
        run(2)
        fed = time.time()
        eventually(lambda: server.query("aucwatch_kafka_lag_records"))
        eventually(lambda: server.value("max(aucwatch_pool_fetch_timestamp_seconds)") > fed)
        yield server


def options(prometheus, variable, chosen):
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
    found = prometheus.api(f"label/{label}/values", **{"match[]": fill(selector, chosen)})
    return [value for value in found if re.search(variable["regex"].strip("/"), value)]


def values(prometheus, query, instant):
    if instant:
        return [value for _, value in prometheus.query(query)]
    found = prometheus.api("query_range", query=query, start=time.time() - 10, end=time.time(), step=0.5)["result"]
    return [float(value) for series in found for _, value in series["values"]]


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_variable_and_query_gives_data(prometheus, targets, name):
    dashboard = DASHBOARDS[name]
    chosen = {"job": ALL, "version": ALL, "model": "fraud", "window": "5000", "instance": instance(targets["demo"])}
    for variable in query_variables(dashboard):
        offered, choice = options(prometheus, variable, chosen), chosen[variable["name"]]
        assert (offered and variable["allValue"] == ALL_VALUE) if choice is ALL else choice in offered
    for title, query, instant in queries(dashboard):
        target = next((key for key, titles in OTHER_TARGETS.items() if title in titles), "demo")
        model = next((key for key, titles in OTHER_MODELS.items() if title in titles), "fraud")
        where = {"instance": instance(targets[target]), "model": model}
        assert any(map(math.isfinite, values(prometheus, fill(query, chosen | where), instant))), (title, query)


@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_pool_can_be_picked_and_each_panel_shows_it_or_says_why_not(prometheus, targets, name):
    def when_empty(panel):
        return panel["description"] if panel["type"] == "table" else panel["fieldConfig"]["defaults"].get("noValue", "")

    def only_pool(query):
        return query.replace("job=~`${job:regex}`", f'instance="{instance(targets["pool"])}"')

    chosen = {"version": ALL, "model": "fraud", "window": "5000", "instance": ALL}
    job = query_variables(DASHBOARDS[name])[0]
    selector = re.fullmatch(r"label_values\((.+), job\)", job["query"])[1]
    assert instance(targets["pool"]) in {labels["instance"] for labels, _ in prometheus.query(selector)}
    unexplained = [
        panel["title"]
        for panel in charts(DASHBOARDS[name])
        if not any(values(prometheus, fill(only_pool(each["expr"]), chosen), False) for each in panel["targets"])
        and not re.search("A pool does not|No forwarder", when_empty(panel))
    ]
    assert unexplained == []


def test_the_fleet_puts_the_most_degraded_version_first(prometheus):
    (table,) = (panel for panel in DASHBOARDS["fleet"]["panels"] if panel["title"] == "Serving versions, worst first")
    assert table["options"]["sortBy"] == [{"displayName": "Gini drift", "desc": False}]
    worst, _ = min(prometheus.query(fill(table["targets"][0]["expr"], {"job": ALL})), key=lambda row: row[1])
    assert (worst["model"], worst["version"]) == ("loans", "1")


def test_an_awkward_name_selects_its_own_model_and_no_other(prometheus):
    dashboard = DASHBOARDS["model"]
    variables = {variable["name"]: variable for variable in query_variables(dashboard)}
    assert set(options(prometheus, variables["model"], {"job": ALL})) == {*AWKWARD, *SETTINGS.models}
    for name in AWKWARD:
        chosen = {"job": "aucwatch", "instance": ALL, "model": name, "version": name, "window": "24h"}
        assert options(prometheus, variables["version"], chosen) == [name]
        found = [labels for _, query, _ in queries(dashboard) for labels, _ in prometheus.query(fill(query, chosen))]
        assert {labels[key] for labels in found for key in ("model", "version") if key in labels} == {name}


def test_every_metric_that_the_rules_read_exists(prometheus):
    read = set(re.findall(r"(?<!Labels\.)(?<!labels )aucwatch_\w+", shipped_rules())) - {"aucwatch_runbook_url"}
    assert read - set(prometheus.api("label/__name__/values")) == set()
