"""The flags of `replay` and `send` that say what the columns mean."""

import pytest

from tests.support.daemon import ClockedDaemon

SCORES = "customer,month,said,score\n1,Jan,1,0.6\n1,Feb,0,0.8\n"
LABELS = "customer,month,label\n1,Feb,0\n1,Jan,1\n"
FLAGS = ("--id", "customer", "--id", "month", "--predicted", "said")


def aucs(report):
    return {row["version"]: row["auc"] for row in report["windows"] if row["window"] == "all"}


def test_an_id_of_two_columns_and_a_predicted_class(command):
    files = command.file("scores.csv", SCORES), command.file("labels.csv", LABELS)
    assert aucs(command.report(*files, *FLAGS)) == {"": 1}
    with ClockedDaemon(command.folder / "daemon", in_memory=True) as daemon:
        assert command("send", *files, *FLAGS, "--url", daemon.url).startswith("4 accepted")
        assert daemon.window()["auc"] == 1


def test_a_folder_with_the_version_in_its_names(command):
    for version, text in ((1, "0.9,1\n0.1,0\n"), (2, "0.9,0\n0.1,1\n")):
        (command.folder / f"out/version={version}").mkdir(parents=True)
        command.file(f"out/version={version}/a.csv", f"score,label\n{text}")
    command.file("out/_SUCCESS", "no table")
    assert aucs(command.report("out")) == {"1": 1, "2": 0}


def test_a_label_time_in_the_row_of_its_score(command):
    rows = "score,label,time,known\n0.9,1,2026-03-01,2026-03-03\n0.1,0,2026-03-01,2026-03-02\n"
    arguments = command.file("a.csv", rows), "--label-time", "known"
    assert aucs(command.report(*arguments)) == {"": 1}
    assert aucs(command.report(*arguments, "--until", "2026-03-02")) == {"": None}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--score", "y", "--label", "y"), "rank perfectly"),
        (("--score", "Label"), "rank perfectly"),
        (("--feature", "label"), "--feature takes"),
        (("--tag", "id"), "--tag takes"),
        (("--timezone", "tokyo"), "--timezone: 'tokyo' is not a time zone; did you mean Asia/Tokyo?"),
        (("--by", "day", "--horizon", "0"), "--horizon: must be above zero"),
        (("--feature", ",".join(f"f{n}" for n in range(65))), "--feature: makes 65 features"),
        (("--id", "a", "--id", "a"), "twice"),
        (("--segment", "predicted", "--predicted", "y"), "beside a segment"),
        (("--segment", "replace", "--replace"), "beside a segment"),
        (("--reference", "absent.csv"), "absent.csv"),
    ],
)
def test_flags_that_cannot_work(command, flags, words):
    command("replay", command.file("a.csv", "score,label,y\n0.9,1,1\n"), *flags, status=2)
    assert words in command.said
