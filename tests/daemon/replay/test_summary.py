"""What the summary says of horizons, incidents and signals that are not armed."""

import csv
import io
import re

import pytest

from tests.support.outside import shared_data

LOANS = """score,label,time,known
.9,1,2025-01-01,2025-01-04
.6,0,2025-01-01,
.4,1,2025-01-01,2025-01-21
.2,0,2025-01-01,
"""
MATURING = {"defaults": {"labels": {"wait": "90d", "release": "on_maturity", "missing": "negative"}}}


def words(text):
    return " ".join(text.split())


def test_horizons_are_shown_and_incomplete_rows_marked(command):
    flags = "--label-time known --by day --horizon 7d --horizon 30d --until 2025-01-25"
    arguments = "replay", command.file("a.csv", LOANS), *flags.split(), "-c", command.file("c.yaml", MATURING)
    rows = csv.DictReader(io.StringIO(command(*arguments, "--csv")))
    assert [(row["horizon"], row["complete"], float(row["auc"])) for row in rows] == [
        ("7d", "true", 1),
        ("30d", "false", 0.75),
    ]
    text = words(command(*arguments))
    assert re.search(r"2025-01-01 7d 4 1 1.0000 .* 2025-01-01 30d\+ 4 2 0.7500 .* \+ Incomplete", text)
    assert "spans only 20.0 days, so the figures at 30d lack" in command.said
    assert "no label has a time" not in command.said


def test_a_horizon_over_labels_without_times_is_told_of(command):
    command("replay", command.file("a.csv", LOANS), "--by", "day", "--horizon", "7d")
    assert "no label has a time of its own, so every horizon counts all the labels" in words(command.said)


def test_label_times_past_a_stated_wait_are_told_of(command):
    call = command.file("a.csv", LOANS), "--label-time", "known", "--by", "year"
    assert (command.report(*call)["late"], "late" in command.said) == (0, False)
    report = command.report(*call, "-c", command.file("c.yaml", {"defaults": {"labels": {"wait": "7d"}}}))
    for said in command.said, *report["warnings"]:
        assert "1 late label. The windows count only labels that came within the labels.wait of 7d" in said


def test_a_signal_that_is_not_armed_says_why_and_until_when(command):
    rows = "id,score,time\n" + "".join(f"{n},0.{n},{1_735_689_600 + 60 * n}\n" for n in range(2000))
    text = words(command("replay", command.file("a.csv", rows), "-c", command.file("c.yaml", MATURING)))
    assert "Drift: the AUC was not watched" in text
    assert "fired" not in text
    assert re.search(r"Not armed for model default: [a-z, ]*early, because [^;]*; expected about 2025-0", text)
    assert re.search(r"sequential.*because no prediction has matured yet[^;]*; expected about 2025-0[45]", text)


def test_the_model_as_a_whole(command):
    rows = "version,score,label\n1,.9,1\n1,.1,0\n2,30,1\n2,10,1\n2,20,0\n2,5,0\n"
    text = words(command("replay", command.file("a.csv", rows), "--window", "all"))
    assert "as a whole, comparing only pairs of the same version window pairs positives AUC Gini all 6 3 0.8000" in text


def test_the_dip_in_the_census_is_one_incident_of_its_own_year(command):
    drift = command("replay", shared_data("census.csv.gz"), "--segment", "year").partition("Drift:")[2]
    drift = drift.partition("positives")[0]
    assert drift.count("Incident") == 1
    assert "began    at pair 202,045\n  fired    at pair 203,058" in drift
    assert "fell where year is 2017" in drift
    assert "2016" not in drift


@pytest.mark.parametrize("header", ["score,label", "pd,label", "score,bad", "pd,bad"])
def test_a_reference_may_keep_the_usual_names(command, header):
    events = command.file("a.csv", "pd,bad\n.9,1\n.1,0\n")
    reference = command.file("r.csv", f"{header}\n.9,1\n.3,1\n.4,0\n.1,0\n")
    report = command.report(events, "--score", "pd", "--label", "bad", "--reference", reference)
    assert report["references"][0]["auc"] == 0.75


@pytest.mark.parametrize("content", ["p,label\n.9,1\n", "id,p,label\n1,.9,1\n"])
def test_a_reference_with_neither_name_is_named_with_its_column(command, content):
    arguments = (
        command.file("a.csv", "pd,label\n.9,1\n"),
        "--score",
        "pd",
        "--reference",
        command.file("r.csv", content),
    )
    command("replay", *arguments, status=2)
    assert re.search(r"r\.csv: .*no score \('pd'\).* p, label", command.said)


@pytest.mark.parametrize("flags", [(), ("--by", "month")])
@pytest.mark.parametrize("rows", ["", "0.5,maybe\n"])
def test_a_report_is_written_even_of_nothing(command, rows, flags):
    command("replay", command.file("a.csv", f"score,label\n{rows}"), "--html", "out.html", *flags, status=1)
    page = (command.folder / "out.html").read_text()
    assert "there is no usable event in the input" in command.said
    assert ("'maybe'" in page) == bool(rows)
