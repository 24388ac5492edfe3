"""Files as tools write them, through whole commands."""

import json

import pandas
import polars
import pyarrow
import pytest

import aucwatch
from tests.support.daemon import ClockedDaemon
from tests.support.outside import shared

PAIRS = pandas.DataFrame({"score": [0.9, 0.6, 0.2, 0.3], "label": [1, 0, 0, 1]})
"""Its AUC is 0.75."""


def shared_case(name, monkeypatch):
    monkeypatch.chdir(folder := shared("cases", name))
    return json.loads((folder / "case.json").read_text())


def figures(row):
    return row["positives"] + row["negatives"], pytest.approx(row["auc"], abs=1e-12)


@pytest.mark.parametrize(
    "name", ["binary-ids", "epoch-units", "local-calendar", "point-zero", "spark-vector", "uuid-case"]
)
def test_shared_files(command, monkeypatch, name):
    case = shared_case(name, monkeypatch)
    report = command.report(*case["replay"], "--window", "all")
    assert list(map(figures, report.get("periods") or report["windows"])) == [
        (r["pairs"], r["auc"]) for r in case["right"]
    ]


@pytest.mark.parametrize("name", ["class-order", "columnar-reply"])
def test_shared_replies(command, monkeypatch, name):
    (right,) = shared_case(name, monkeypatch)["right"]
    with ClockedDaemon(command.folder / "daemon", in_memory=True) as daemon:
        for reply in map(json.loads, shared("cases", name, "replies.jsonl").read_text().splitlines()):
            assert daemon.post([reply["body"]], "/v1/kserve", {"Ce-Id": reply["id"]}).status == 200
        daemon.post(shared("cases", name, "labels.jsonl").read_bytes())
        assert figures(daemon.window()) == (right["pairs"], right["auc"])


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [("delta", 1, "Delta"), ("rounded-ids", 0, "lost digits"), ("id-zeros", 0, "leading zeros")],
)
def test_shared_refusals(command, monkeypatch, name, status, words):
    command("replay", *shared_case(name, monkeypatch)["replay"], status=status)
    assert words in command.said


@pytest.mark.parametrize(
    ("kind", "log"), [("Delta", "_delta_log/0.json"), ("Hudi", ".hoodie/x"), ("Iceberg", "metadata/v1.metadata.json")]
)
def test_a_table_that_keeps_replaced_files_is_refused_by_name(command, kind, log):
    for path in (log, "data/day=2026-03-01/part-0.parquet"):
        (file := command.folder / "table" / path).parent.mkdir(parents=True)
        file.write_bytes(PAIRS.to_parquet() if path != log else b"{}")
    for given in ("table", file):
        command("replay", given, status=1)
        assert f"a table in {kind} format" in command.said


@pytest.fixture
def chargebacks(command):
    table = PAIRS.assign(id=list("abcd"), scored_at="2026-02-01T10:00Z", chargeback_at="02.02.2026")
    table[["id", "score", "scored_at"]].to_csv("scores.csv", index=False)
    table[["id", "label", "chargeback_at"]].rename(columns={"label": "bad"}).to_csv("labels.csv", index=False)
    return ["--label-time", "chargeback_at", "--time-format", "%d.%m.%Y"]


def test_replay_refuses_labels_whose_times_it_would_not_read(command, chargebacks):
    call = ["scores.csv", "labels.csv", "--time", "scored_at", "--label", "bad"]
    command("replay", *call, status=1)
    assert "--label-time chargeback_at" in command.said
    assert figures(command.report(*call, *chargebacks)["windows"][0]) == (4, 0.75)


def test_so_does_send_and_its_advice_works(command, chargebacks):
    with ClockedDaemon(command.folder / "daemon", {"fields": {"time": "scored_at"}}, in_memory=True) as daemon:
        command("send", "scores.csv", "labels.csv", "--url", daemon.url, "--label", "bad", status=1)
        assert "--label-time chargeback_at" in command.said
        assert "4 accepted, 0 duplicates" in command(
            "send", "labels.csv", "--url", daemon.url, "--label", "bad", *chargebacks
        )
        assert figures(daemon.window()) == (4, 0.75)
        command("send", "scores.csv", "--url", daemon.url, "--timezone", "Mars", status=1)
        assert "not a time zone" in command.said


def local_midnights(zone):
    days = ["2026-01-01", "2026-01-01", "2026-07-01", "2026-07-01"]
    return PAIRS.assign(time=pandas.to_datetime(days).tz_localize(zone))


def periods(report):
    return [row["period"] for row in report["periods"]]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "+09:00"])
def test_a_typed_column_is_cut_in_its_own_zone_unless_one_is_stated(command, zone):
    (table := local_midnights(zone)).to_parquet("loans.parquet")
    assert periods(command.report("loans.parquet", "--by", "quarter")) == ["2026-Q1", "2026-Q3"]
    assert "--timezone" not in command.said
    for frame in (table, polars.from_pandas(table).lazy(), pyarrow.table(table)):
        assert periods(aucwatch.replay(frame, by="quarter").to_dict()) == ["2026-Q1", "2026-Q3"]
    for stated in (["--timezone", "UTC"], ["-c", command.file("utc.yaml", {"timezone": "UTC"})]):
        assert periods(command.report("loans.parquet", "--by", "quarter", *stated)) == ["2025-Q4", "2026-Q2"]
        assert "--timezone" not in command.said


def test_offsets_that_move_a_row_name_the_flag(command):
    local_midnights("Europe/Berlin").to_csv("east.csv")
    local_midnights("+05:30").to_parquet("india.parquet")
    local_midnights("America/Chicago").to_csv("west.csv")
    for name, moves in ("east.csv", True), ("india.parquet", True), ("west.csv", False):
        command("replay", name, "--by", "quarter")
        assert ("--timezone" in command.said) == moves


def test_times_with_no_zone_stay_in_their_own_period(command):
    local_midnights(None).to_csv("loans.csv")
    report = command.report("loans.csv", "--by", "day", "--timezone", "America/Chicago", "--until", "2026-07-01")
    assert (periods(report), report["now"][:16]) == (["2026-01-01", "2026-07-01"], "2026-07-01T05:00")


@pytest.mark.parametrize("order", [1, -1])
def test_lost_zeros_are_named_though_some_ids_join(command, order):
    PAIRS.assign(id=["007", "120", "300", "451"])[["id", "score"]].to_csv("scores.csv", index=False)
    PAIRS.assign(id=[7, 120, 300, 451])[["id", "label"]].to_csv("labels.csv", index=False)
    files = ["scores.csv", "labels.csv"][::order]
    assert any("lost their leading zeros" in warning for warning in command.report(*files)["warnings"])
    assert "lost their leading zeros" in command.said
    with ClockedDaemon(command.folder / "daemon", in_memory=True) as daemon:
        command("send", *files, "--url", daemon.url)
        assert "lost their leading zeros" in command.said


def test_of_many_small_files_a_message_names_the_right_one(command):
    names = [command.file(f"{n}.csv", f"score,label\n0.{n},{n % 2}\n") for n in range(1, 5)]
    names.insert(2, command.file("odd.csv", "score,label,weight\n0.5,1,2\nx,0,1\n"))
    assert figures(command.report(*names)["windows"][0]) == (5, 0.5)
    assert "rejected odd.csv, line 3" in command.said
    assert "warning: odd.csv: events have a weight" in command.said
