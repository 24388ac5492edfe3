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


PAYMENTS = "payment_id,score\na,.9\nb,.6\nc,.2\nd,.3\n"
OUTCOMES = [{"txn_ref": name, "label": label} for name, label in zip("dcba", (1, 0, 0, 1), strict=True)]
BOTH_IDS = ("--id", "payment_id", "--id", "txn_ref")


@pytest.mark.parametrize("labels", ["Txn Ref,label\nd,1\nc,0\nb,0\na,1\n", OUTCOMES])
def test_files_that_call_the_id_differently_are_joined_by_both_names(command, labels):
    files = command.file("scores.csv", PAYMENTS), command.file("labels", labels)
    for order in files, files[::-1]:
        assert aucs(command.report(*order, *BOTH_IDS)) == {"": 0.75}
        assert "warning" not in command.said
    with ClockedDaemon(command.folder / "daemon", in_memory=True) as daemon:
        assert command("send", *files, *BOTH_IDS, "--url", daemon.url).startswith("8 accepted")
        assert daemon.window()["auc"] == 0.75


@pytest.mark.parametrize("labels", ["txn_ref,label\n", ""])
def test_a_night_without_labels_keeps_no_score_from_being_sent(command, labels):
    files = command.file("scores.csv", PAYMENTS), command.file("labels", labels)
    with ClockedDaemon(command.folder / "daemon", in_memory=True) as daemon:
        assert command("send", *files, *BOTH_IDS, "--url", daemon.url).startswith("4 accepted")
    assert command.said.count("holds no event") == 1


@pytest.mark.parametrize("flags", [(), BOTH_IDS[:2], (*BOTH_IDS[:3], "txn_rf")])
def test_a_file_whose_id_is_not_named_is_told_how_to_name_it(command, flags):
    files = command.file("scores.csv", PAYMENTS), command.file("labels.csv", "txn_ref,label\na,1\n")
    command("replay", *files, *flags, status=1)
    assert "its columns are txn_ref, label" in command.said
    assert "--id: once for each name" in command.said


def test_both_names_in_one_file_and_one_in_the_other_are_refused(command):
    files = command.file("scores.csv", "payment_id,txn_ref,score\n1,a,.9\n"), command.file("labels.jsonl", OUTCOMES)
    command("replay", *files, *BOTH_IDS, status=2)
    assert "scores.csv has payment_id, txn_ref" in command.said
    assert "labels.jsonl has only txn_ref" in command.said


def test_a_mistyped_part_of_an_id_does_not_join_by_the_other_part(command):
    files = command.file("scores.csv", SCORES), command.file("labels.csv", LABELS)
    command("replay", *files, "--id", "customer", "--id", "mnth", status=1)
    assert "mnth" in command.said


def test_a_column_of_versions(command):
    scores = command.file("scores.csv", "id,Release,score\na,r1,0.9\nb,r1,0.1\nc,r2,0.1\nd,r2,0.9\n")
    files = scores, command.file("labels.csv", "id,label\na,1\nb,0\nc,1\nd,0\n")
    assert aucs(command.report(*files, "--version-column", "release")) == {"r1": 1, "r2": 0}
    with ClockedDaemon(command.folder / "daemon", in_memory=True) as daemon:
        command("send", *files, "--version-column", "relase", "--url", daemon.url, status=1)
        assert "no version column 'relase'; it has id, Release, score" in command.said
        assert command("send", *files, "--version-column", "release", "--url", daemon.url).startswith("8 accepted")
        windows = daemon.get("/v1/report?window=10000").json["windows"]
        assert {row["version"]: row["auc"] for row in windows} == {"r1": 1, "r2": 0}


def test_a_list_of_positives_with_its_own_name_for_the_id_is_told_to_name_that(command):
    command("replay", command.file("a.csv", "payment,reason\na,fraud\n"), "--id", "txn", "--set", "label=1", status=1)
    assert "no score or id ('txn') column" in command.said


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
