"""The walkthroughs of early warning, causes, questions and notebooks, run as written but for their ports."""

import re

import pandas

from tests.deploy.snippets import shell, snippets
from tests.support.outside import free_port, program


def output_of(blocks, folder, made="report.html"):
    port = free_port()
    script = "".join(blocks).replace(":9282", f":{port}")
    script = script.replace("aucwatch run", f"aucwatch run --listen 127.0.0.1:{port}")
    script = re.sub("aucwatch (send|query|slices|export)", rf"\g<0> --url http://127.0.0.1:{port}", script)
    with (folder / "output").open("w") as file, shell(script, folder, stdout=file) as started:
        assert started.wait(120) == 0
    assert (folder / made).exists()
    return (folder / "output").read_text()


def test_from_two_files_to_a_page(tmp_path):
    program("curl")
    page = "early-warning.md", "From two files to an alert"
    output = output_of(snippets(*page), tmp_path)
    undated = [re.sub(r"\d{4}-\d\d-\d\d", "", text) for text in (*snippets(*page, "text"), output)]
    assert undated[0] in undated[1]
    assert re.search(r'^aucwatch_model_drift_firing\{.*signal="early"\} 1', output, re.M)


def test_from_a_page_to_its_cause(tmp_path):
    page = "causes.md", "From an alert to its cause"
    [shown] = snippets(*page, "text")
    assert "income: missing" in shown
    assert shown in output_of(snippets(*page), tmp_path)


def test_from_a_page_to_its_cases(tmp_path):
    page = "questions.md", "From an alert to its cases"
    output = output_of(snippets(*page), tmp_path, "retrain.csv")
    slices, cases = snippets(*page, "text")
    assert "country=DE and device=mobile" in slices
    assert slices in output
    assert cases in output
    assert len(pandas.read_csv(tmp_path / "retrain.csv")) == 50_000 - 34_560


def test_the_notebook_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loans = pandas.DataFrame({"pd": [0.9, 0.3, 0.4, 0.1], "defaulted": [1, 1, 0, 0], "booked": "2025-02-03"})
    loans.to_parquet("loans.parquet")
    exec("".join(snippets("replay.md", "In a notebook", "python")), names := {})
    assert names["quarters"][["period", "gini"]].values.tolist() == [["2025-Q1", 0.5]]
    assert (tmp_path / "report.html").exists()
