"""Read the dashboards, and fill in their variables as Grafana does."""

import json
import re

from tests.support.outside import ROOT

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(ROOT.glob("deploy/grafana/dashboards/*"))}
ALL, ALL_VALUE = object(), "(?s:.*)"


def query_variables(dashboard):
    return [variable for variable in dashboard["templating"]["list"] if variable["type"] == "query"]


def charts(dashboard):
    """The panels that are not the heading of a row."""
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def queries(dashboard):
    """(title, PromQL, whether it is an instant query) of every panel and annotation."""
    for panel in charts(dashboard):
        for target in panel["targets"]:
            yield panel["title"], target["expr"], target.get("instant", False)
    for annotation in dashboard["annotations"]["list"]:
        yield annotation["name"], annotation["expr"], False


def fill(text, chosen):
    """The format `regex` escapes what is special in a regular expression, and nothing else: no quote."""

    def value(match):
        found = chosen[match[1]]
        return ALL_VALUE if found is ALL else re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", found)

    text = text.replace("$__rate_interval", "1m").replace("$__range", "1h")
    return re.sub(r"\$\{(\w+):regex\}", value, text)
