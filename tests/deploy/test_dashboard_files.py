import re
from itertools import product

import pytest

from tests.deploy.grafana import DASHBOARDS, charts, queries, query_variables

each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=list(DASHBOARDS))


def test_there_are_three_with_their_own_uids_and_titles():
    assert [dashboard["uid"] for dashboard in DASHBOARDS.values()] == [
        f"aucwatch-{name}" for name in ("daemon", "fleet", "model")
    ]
    assert len({dashboard["title"] for dashboard in DASHBOARDS.values()}) == 3
    assert not any(dashboard.keys() & {"id", "__inputs", "dashboard"} for dashboard in DASHBOARDS.values())


@each_dashboard
def test_ids_differ_and_all_use_the_chosen_data_source(dashboard):
    panels = dashboard["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    for panel in charts(dashboard):
        assert len({target["refId"] for target in panel["targets"]} - {""}) == len(panel["targets"]) > 0
    for part in [*charts(dashboard), *query_variables(dashboard), *dashboard["annotations"]["list"]]:
        assert part["datasource"] == {"type": "prometheus", "uid": "${datasource}"}


@each_dashboard
def test_panels_fill_the_grid_without_overlap(dashboard):
    cells = [
        cell
        for box in (panel["gridPos"] for panel in dashboard["panels"])
        for cell in product(range(box["y"], box["y"] + box["h"]), range(box["x"], box["x"] + box["w"]))
    ]
    assert sorted(cells) == list(product(range(len(cells) // 24), range(24)))


@each_dashboard
def test_tables_name_each_of_their_queries_and_sort_by_one(dashboard):
    for table in (panel for panel in dashboard["panels"] if panel["type"] == "table"):
        names, targets = table["transformations"][-1]["options"]["renameByName"], table["targets"]
        assert list(names) == ([f"Value #{target['refId']}" for target in targets] if targets[1:] else ["Value"])
        assert table["options"]["sortBy"][0]["displayName"] in names.values()
        assert "noValue" not in table["fieldConfig"]["defaults"], "Grafana would put it in every empty cell"


@each_dashboard
def test_variables_appear_only_escaped_in_raw_strings(dashboard):
    variables = query_variables(dashboard)
    safe = "|".join(rf"=~`\$\{{{variable['name']}:regex\}}`" for variable in variables)
    for text in [variable["query"] for variable in variables] + [query for _, query, _ in queries(dashboard)]:
        assert "$" not in re.sub(rf"{safe}|\[\$__(range|rate_interval)\]", "", text), text
