"""Small inputs whose right answers are known, through `replay` and through `send` to a daemon."""

import numpy as np
import pandas
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.daemon import ClockedDaemon

BASE = [(0.9, 1), (0.6, 1), (0.35, 1), (0.7, 0), (0.4, 0), (0.1, 0)]
CONFIDENT = "said,score,label\n1,.9,1\n1,.6,1\n0,.65,1\n1,.7,0\n0,.6,0\n0,.9,0\n"
MONTHS = ["customer,month,score\n1,Jan,.9\n1,Feb,.2\n", "customer,month,label\n1,Feb,0\n1,Jan,1\n"]
JOINED = ["id,score\na,.9\nb,.1\nc,.5\n", "id,label\na,0\nb,0\nc,1\n"]


def base(row="{},{}", header="score,label"):
    return "\n".join([header, *(row.format(score, label, n=n) for n, (score, label) in enumerate(BASE)), ""])


@pytest.fixture(params=["replay", "send"])
def run(request, command):
    """Gives the report. All that the user was told is then in `command.said`."""

    def through(contents, flags="", **config):
        files = [
            each.name if hasattr(each, "name") else command.file(f"{n}.txt", each) for n, each in enumerate(contents)
        ]
        if request.param == "replay":
            return command.report(*files, *flags.split(), "-c", command.file("c.yaml", config or {"defaults": {}}))
        with ClockedDaemon(command.folder / "daemon", config, in_memory=True) as daemon:
            output = command("send", *files, *flags.split(), "--url", daemon.url)
            command.said += output
            return daemon.report()

    return through


def aucs(report, by="version", rows="windows"):
    return {row[by]: row["auc"] for row in report[rows] if row["window"] == "10000"}


@pytest.mark.parametrize(
    ("contents", "flags", "config", "auc"),
    [
        ([CONFIDENT], "--predicted said", {}, 6 / 9),
        ([[{"reply": f'{{"p": {p}}}', "label": y} for p, y in BASE]], "", {"fields": {"score": "reply.p"}}, 6 / 9),
        (MONTHS, "--id customer --id month", {}, 1),
        (["a,b,score\na,bc,.9\nab,c,.1\n", "a,b,label\nab,c,0\na,bc,1\n"], "--id a --id b", {}, 1),
        (
            [
                [{"data": [{"id": "a", "score": 0.9}, {"id": "b", "score": 0.1}]}],
                [{"data": [{"id": "a", "label": 1}, {"id": "b", "label": 0}]}],
            ],
            "",
            {"fields": {name: f"data.*.{name}" for name in ("id", "score", "label")}},
            1,
        ),
        ([base('"{n}" {} {}'.replace(" ", ","), '"score","label"')], "", {}, 6 / 9),
        ([base().replace(",1\n", ",t\n").replace(",0\n", ",f\n")], "", {}, 6 / 9),
        *(
            ([base('{},{},"' + day + '"', "score,label,time")], "", {}, 6 / 9)
            for day in ("2009/08/01", "1 Aug 2009", "Aug 1, 2009")
        ),
        ([*JOINED, "id,label\na,1\n", "id,label\na,1\n"], "--replace", {}, 1),
        ([*JOINED, "id,label\na,1\n", "id,label\nc,\nb,0\n"], "--replace", {}, 1),
    ],
)
def test_the_auc(run, command, contents, flags, config, auc):
    config = config | {"defaults": {"labels": {"correct_for": "1d"}}}
    report = run(contents, flags, **config)
    assert (aucs(report), report["rejected"]) == ({"": pytest.approx(auc)}, 0)
    assert "warning" not in command.said


@pytest.mark.parametrize(
    ("contents", "flags", "auc", "words"),
    [
        ([CONFIDENT.replace("said", "predicted")], "", 4 / 9, "--predicted"),
        ([base() + "-1,1\n-1,0\n-1,0\n"], "", 13 / 20, "ignored_score: -1"),
        (MONTHS, "--id customer", None, "another score"),
        ([*JOINED, "id,label\na,1\n"], "", 0.5, "1 conflicting label"),
        (["id,score\n1000,.9\n7,.1\n", "id,label\n1e3,1\n7,0\n"], "", None, "1e3"),
    ],
)
def test_a_doubtful_input_is_told_of_once(run, command, contents, flags, auc, words):
    assert aucs(run(contents, flags)) == {"": auc and pytest.approx(auc)}
    assert sum(words in line for line in command.said.splitlines()) == 1


def test_a_score_that_runs_backwards(run, command):
    label = np.arange(500) % 2
    table = pandas.DataFrame({"score": np.random.default_rng(0).normal(-1.2 * label), "label": label})
    assert aucs(run([table.to_csv(index=False)])) == {"": pytest.approx(roc_auc_score(label, table.score))}
    assert command.said.count("higher_score") == 1


def test_a_code_for_not_scored(run, command):
    report = run([base() + "-1,1\n-1,0\n-1,0\n"], defaults={"ignored_score": -1})
    assert aucs(report) == {"": pytest.approx(6 / 9)}
    assert "3 unscored" in command.said


def test_a_column_for_each_class(run):
    rows, classes = "cat,dog,fox,label\n.7,.2,.1,cat\n.3,.4,.3,cat\n.4,.5,.1,dog\n.2,.3,.5,fox\n", ["cat", "dog", "fox"]
    found = aucs(run([rows], fields={"score": classes}, defaults={"classes": classes}), "segment")
    assert [found[f"class={name}"] for name in classes] == [0.75, 1, 1]


def test_float32_at_a_threshold(run, command):
    pandas.DataFrame({"score": np.float32([0.7, 0.1]), "label": [1, 0]}).to_parquet(path := command.folder / "a")
    assert run([path], defaults={"threshold": 0.7})["windows"][0]["tpr"] == 1


def test_versions_in_folder_names_and_on_different_scales(run, command):
    for version, text in (1, ".9,1\n.1,0\n"), (2, "30,1\n10,1\n20,0\n5,0\n"):
        (command.folder / f"out/version={version}").mkdir(parents=True)
        command.file(f"out/version={version}/a.csv", f"score,label\n{text}")
    report = run([command.folder / "out"])
    assert (aucs(report), aucs(report, "model", "models")) == ({"1": 1, "2": 0.75}, {"default": pytest.approx(0.8)})


def test_a_date_with_two_meanings_is_refused(run, command):
    assert run([base("{},{},01/08/2009", "score,label,time") + ".5,1,2009-08-01\n"])["rejected"] == 6
    assert "time_format" in command.said


def test_corrected_and_late_labels_are_counted(run, command):
    scores = "id,score,time\na,.9,2025-01-01\nb,.1,2025-01-01\n"
    labels = "id,label,time,replace\na,0,2025-01-02,\na,1,2025-01-03,true\nb,0,2025-03-01,\n"
    report = run([scores, labels], defaults={"labels": {"wait": "7d"}})
    assert (report["corrected"], report["late"]) == (1, 1)
    assert "1 corrected, 1 late" in command.said
    assert "labels.wait" in command.said


def test_psi_against_a_reference(run, command):
    even = np.linspace(0, 1, 3000)
    pandas.DataFrame({"score": even, "label": (np.arange(3000) % 10 < 10 * even) * 1}).to_csv("r.csv", index=False)
    live = pandas.DataFrame({"id": range(3000), "score": np.random.default_rng(0).uniform(0.5, 1, 3000)})
    report = run([live.to_csv(index=False)], defaults={"reference": {"file": str(command.folder / "r.csv")}})
    assert report["signals"][0]["score_psi"] > 1
