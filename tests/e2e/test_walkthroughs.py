"""The README and the guides, run as written but for their ports. Installing is tested in test_install.py."""

import re
import subprocess

import pandas
import pytest
import yaml

from aucwatch.config.load import load_config
from tests.deploy.snippets import shell, snippets
from tests.support.outside import ROOT, free_port, program


def output_of(blocks, folder):
    port = free_port()
    script = "".join(blocks).replace(":9282", f":{port}")
    script = script.replace("aucwatch run", f"aucwatch run --listen 127.0.0.1:{port}")
    script = re.sub("aucwatch (send|query|export)", rf"\g<0> --url http://127.0.0.1:{port}", script)
    with (folder / "output").open("w") as file, shell(script, folder, stdout=file) as started:
        assert started.wait(120) == 0
    return (folder / "output").read_text()


def assert_shown(output, page, *headings):
    shown = [block for heading in headings for block in snippets(page, heading, "text")]
    assert shown
    assert [block for block in shown if block not in output] == []


def test_three_commands_of_the_readme_find_the_bad_retrain(tmp_path):
    program("curl")
    [commands] = snippets("../README.md", "Watch your own model")
    assert len(commands.splitlines()) == 3
    wait = "until curl -s 127.0.0.1:9282/metrics | grep '^aucwatch_deepest_drop.*version=.r6'; do sleep 1; done"
    output = output_of(["python examples/sample_data.py payments\n", commands, wait], tmp_path)
    assert re.search(r'briefing="It seems to have begun with version r6\..*signal="early"', output)

    [config] = snippets("../README.md", "Watch your own model", "yaml")
    (tmp_path / "prometheus.yaml").write_text(config)
    subprocess.run([program("promtool"), "check", "config", tmp_path / "prometheus.yaml"], check=True)


def test_watch_a_model(tmp_path):
    """Its last step is run in test_alerts.py."""
    program("curl")
    *blocks, _get_paged = snippets("guides/watch-a-model.md")
    wait = "until curl -s 127.0.0.1:9282/metrics | grep 'model_drift_firing.*cards.*early.. 1'; do sleep 1; done"
    output = output_of([*blocks, wait], tmp_path)
    assert re.findall(r'^aucwatch_auc\{model="fraud",segment="".*\} (.*)', output, re.M) == ["0.75"] * 3


@pytest.mark.parametrize(
    ("page", "heading"),
    [
        ("guides/check-a-file.md", "One file with scores and labels"),
        ("guides/check-a-file.md", "Labels in a file of their own"),
        ("guides/gate-a-release.md", "Try it"),
    ],
)
def test_an_example_prints_what_its_guide_shows(tmp_path, page, heading):
    assert_shown(output_of(snippets(page, heading), tmp_path), page, heading)


def test_from_a_page_to_its_cause_and_its_cases(tmp_path):
    page = "guides/answer-a-page.md"
    output = output_of(snippets(page), tmp_path)
    assert_shown(output, page, None)
    assert "country=DE and channel=app" in output
    assert "income: missing" in output
    assert len(pandas.read_csv(tmp_path / "retrain.csv")) == 90_000 - 50 * 24 * 60


def test_the_notebook_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loans = pandas.DataFrame({"pd": [0.9, 0.3, 0.4, 0.1], "defaulted": [1, 1, 0, 0], "booked": "2025-02-03"})
    loans.to_parquet("loans.parquet")
    exec("".join(snippets("guides/check-a-file.md", "In a notebook", "python")), names := {})
    assert names["quarters"][["period", "gini"]].values.tolist() == [["2025-Q1", 0.5]]
    assert (tmp_path / "report.html").exists()


def test_every_config_in_the_manual_loads(tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "example")
    monkeypatch.setenv("LABELS_DSN", "sqlite://")
    blocks = [block for page in (ROOT / "docs").rglob("*.md") for block in snippets(page, language="yaml")]
    configs = [block for block in blocks if yaml.safe_load(block).keys() & {"defaults", "fields", "sources", "auth"}]
    assert len(configs) > 5
    for config in configs:
        (tmp_path / "aucwatch.yaml").write_text(config)
        load_config(tmp_path / "aucwatch.yaml")
