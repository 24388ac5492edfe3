"""First tries, wrong calls and bad input."""

import gzip
import re
import shlex

import pandas
import pytest
import yaml

from tests.support.outside import shared_data

PAIRS = "score,label\n0.1,0\n0.4,0\n0.35,1\n0.8,1\n"


def test_a_first_try_needs_no_config(command):
    file = command.file("a.csv", "Ref;p;Outcome;When;Land\n1;0,2;no;03/02/2026;DE\n2;0,9;yes;04/02/2026;DE\n")
    command("replay", file, status=1)
    assert "--score and --label" in command.said
    flags = "--score p --label outcome --id ref --time when --time-format %d/%m/%Y --segment land --window 3d"
    report = command.report(file, *flags.split(), "--set", "model=m")
    assert report["now"] == "2026-02-04T00:00:00Z"
    assert [(row["model"], row["segment"], row["window"], row["auc"]) for row in report["windows"]] == [
        ("m", "", "3d", 1),
        ("m", "land=DE", "3d", 1),
    ]


def test_every_format_gives_the_same_report(command):
    table = pandas.read_csv(command.file("a.csv", PAIRS))
    table.to_parquet("a.parquet")
    table.to_json("a.json", orient="records")
    (command.folder / "a.gz").write_bytes(gzip.compress(table.to_json(orient="records", lines=True).encode()))
    report = command.report("a.csv")
    assert [(row["window"], row["auc"]) for row in report["windows"]][2:] == [("24h", None), ("all", 0.75)]
    assert [command.report(name) for name in ("a.parquet", "a.json", "a.gz")] == [report] * 3


def test_real_scores_give_their_published_auc(command):
    report = command.report(shared_data("lending_club.csv"), "--window", "all", "--segment", "term")
    expected = [0.742807396485, 0.754463588876, 0.721651940271]
    assert [row["auc"] for row in report["windows"]] == pytest.approx(expected, abs=1e-12)


def test_rejections_name_their_file_and_line(command):
    first = command.file("z.csv", "id,score,label,time\n1,0.5,1,2026-01-01\n\n2,x,1,\n1,0.5,1,2026-01-02\n")
    second = command.file("a.csv", "model,score,label,time\ndefault,0.1,0,2026-01-03\nother,0.1,0,2026-01-03\n")
    report = command.report(first, second, "-c", command.file("c.yaml", {"limits": {"versions": 1}}))
    assert (report["accepted"], report["duplicates"], report["rejected"]) == (2, 1, 2)
    assert "z.csv, line 4: score" in command.said
    assert "a.csv, line 3: a new model" in command.said
    assert "2 accepted, 1 duplicate, 2 rejected" in command.said


def test_a_mistyped_column_is_pointed_out(command):
    command("replay", command.file("a.csv", PAIRS), "--segment", "contry", "--time", "when")
    assert "'contry'" in command.said
    assert "'when'" in command.said


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("a.csv missing.csv", 1, "cannot read missing.csv: No such file"),
        ("a.csv link", 2, "named twice"),
        ("a.csv --by month", 1, "--by needs events with a time"),
        ("a.csv --openmetrics out", 1, "--openmetrics needs events with a time"),
        ("a.csv --set time=2026-01-02 --until 2026-01-01", 1, "4 events after --until"),
        ("a.csv --set time=2026-01-02 --until 2027-01-01 --openmetrics out --step 1s", 1, "the limit is"),
        ("cut.gz", 1, "damaged or cut short"),
        ("a.csv --json --csv", 2, "choose one"),
        ("a.csv --until soon", 2, "is not a time"),
        ("a.csv --window 1", 2, "a window holds"),
        ("a.csv --segment score", 2, "--segment takes"),
        ("a.csv --set model", 2, "NAME=VALUE"),
        ("a.csv --set modle=x", 2, "model"),
        ("a.csv --time-format dd/mm", 2, "strptime"),
        ("a.csv --step 5m", 2, "need --openmetrics"),
        ("a.csv --openmetrics out --metric-label model=x", 2, "cannot be named"),
        ("a.csv --html link", 2, "is an input"),
        ("a.csv -c config --openmetrics config", 2, "is an input"),
        ("--html a.csv cut.gz", 2, "looks like an input"),
        ("a.csv --html out --openmetrics ./out", 2, "the same file"),
        ("a.csv --html nowhere/out", 2, "cannot write"),
        ("a.csv --html .", 2, "is a directory"),
    ],
)
def test_a_failure_is_one_line_and_harms_no_file(command, arguments, status, message):
    command.file("a.csv", PAIRS)
    command.file("config", "listen: :1\n")
    (command.folder / "link").symlink_to("a.csv")
    (command.folder / "cut.gz").write_bytes(gzip.compress(PAIRS.encode())[:-6])
    before = {path: path.read_bytes() for path in command.folder.iterdir()}
    assert command("replay", *arguments.split(), status=status) == ""
    assert message in command.said
    assert command.said.count("\n") == 1
    assert {path: path.read_bytes() for path in command.folder.iterdir()} == before


@pytest.mark.parametrize("content", ["", "score,label\n", "score,label\n0.5,maybe\n"])
def test_no_usable_event_is_a_failure(command, content):
    command("replay", command.file("a.csv", content), status=1)
    assert "no usable event" in command.said
    assert ("'maybe'" in command.said.splitlines()[-1]) == ("maybe" in content)


@pytest.mark.parametrize("odd", ["NaN,1", "0.95,2"], ids=["NaN is not ranked", "a stray label is no negative"])
def test_a_rejected_row_leaves_the_figure_of_the_others(command, odd):
    report = command.report(command.file("a.csv", f"score,label\n0.4,1\n0.9,1\n{odd}\n0.1,0\n0.6,0\n"))
    assert (report["rejected"], report["windows"][0]["auc"]) == (1, 0.75)


@pytest.mark.parametrize(
    ("content", "flags", "said"),
    [
        ("id,p,bad\n1,0.9,1\n", ["--score", "p"], "no event has a label; the input has id, p, bad. Name yours with"),
        ([{"id": 1, "score": 0.9, "y": 1}], [], "no event has a label; the input has id, score, y."),
        (
            "id,score,bad\n1,0.9,1\n",
            ["--label", "y"],
            "was named as the label; the input has id, score, bad",
        ),
    ],
)
def test_a_file_that_passes_for_predictions_gets_its_columns_listed(command, content, flags, said):
    command("replay", command.file("a", content), *flags)
    assert said in command.said


def test_a_file_that_a_source_matches_is_read_as_that_source_says(command):
    scores = command.file("scores.csv", "tx,score,at\na,0.9,2026-01-01\nb,0.1,2026-01-01\nc,0.5,2026-01-01\n")
    chargebacks = command.file("back.csv", "Reference,Reported on\na,03/01/2026\nb,01/03/2026\n")
    source = {"type": "file", "path": "back*", "fields": {"id": "Reference", "time": "Reported on"}}
    config = {
        "fields": {"id": "tx", "time": "at"},
        "defaults": {"labels": {"wait": "7d", "release": "on_maturity", "missing": "negative"}},
        "sources": [source | {"time_format": "%d/%m/%Y", "set": {"label": 1}}],
    }
    window = command.report(scores, chargebacks, "-c", command.file("c.yaml", config))["windows"][0]
    assert (window["positives"], window["negatives"], window["auc"]) == (1, 2, 1)
    assert command.said.count("warning") == command.said.count("1 late label") == 1


def test_one_file_without_the_named_time_is_pointed_out(command):
    scores, labels = command.file("s", "id,score,at\na,0.9,2026-01-01\n"), command.file("l", "id,label,on\na,1,2026\n")
    command("replay", scores, labels, "--time", "at")
    assert "l: there is no 'at', so its events have no time" in command.said


@pytest.mark.parametrize("name", ["Reported on", "it's $(date)", "when: {utc}"])
def test_a_suggested_column_can_be_pasted_into_a_shell_or_a_config(command, name):
    scores = command.file("s.csv", "id,score,time\n1,0.9,2026-01-01\n2,0.1,2026-01-01\n")
    labels = command.file("l.csv", f"id,label,{name}\n1,1,2026-01-05\n2,0,2026-01-06\n")
    command("replay", scores, labels, "--time", "time", status=1)
    flags, config = re.search(r"say so with (.*) or `(.*)` in the config", command.said).groups()
    assert shlex.split(flags) == ["--label-time", name]
    assert yaml.safe_load(config) == {"fields": {"label_time": name}}
