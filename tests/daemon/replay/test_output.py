import csv
import io
import json
import re

import numpy as np
import pandas
import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from rich.cells import cell_len
from sklearn.metrics import roc_auc_score

from aucwatch.monitor.signals import episodes as episode_log
from aucwatch.replay import backfill

HOSTILE = ["\u202e[bold]x[/bold]:smile:", "=1+1", "a;@b", 'q"\\r', "界" * 60, "y" * 200]


def strict_families(path):
    # This parser loses buckets from a histogram that has several points, so that one is left to promtool.
    text = re.sub(r".*aucwatch_label_delay_seconds.*\n", "", path.read_text())
    return {found.name: found for found in text_string_to_metric_families(text)}


@pytest.fixture
def loans(command):
    """Scored over 14 months, in no order; each label comes 40 days later."""
    random, count = np.random.default_rng(1), 1500
    table = pandas.DataFrame({"id": range(count), "label": random.integers(2, size=count)})
    table["score"] = random.normal(table.label).round(2)
    table["shop"] = random.choice(["a", "b"], count)
    table["time"] = pandas.Timestamp("2024-12-01") + pandas.to_timedelta(random.integers(425 * 24, size=count), "h")
    table.drop(columns="label").to_csv("scores.csv", index=False)
    table.assign(time=table.time + pandas.Timedelta(days=40))[["id", "label", "time"]].to_csv("labels.csv", index=False)
    model = {"windows": [100], "segments": ["shop"], "labels": {"wait": "60d"}, "drift": {"early": False}}
    command.file("c.yaml", {"defaults": model})
    return table


@pytest.fixture
def two_dips(command):
    random, count = np.random.default_rng(2), 50_000
    label, shop, row = random.integers(2, size=count), random.choice(["a", "b"], count), np.arange(count)
    broken = (shop == "b") & (((row > 15_000) & (row < 19_000)) | (row > 45_000))
    score = random.normal(1.6 * np.where(broken, random.integers(2, size=count), label))
    table = pandas.DataFrame({"score": score, "label": label, "shop": shop, "time": 1_750_000_000 + 60 * row})
    table.to_csv("pairs.csv", index=False)
    config = {"defaults": {"windows": [5000], "segments": ["shop"], "reference": {"first": 10_000}}}
    return "pairs.csv", "-c", command.file("c.yaml", config)


@pytest.mark.parametrize(("by", "pattern"), [("day", "%F"), ("week", "%G-W%V"), ("month", "%Y-%m"), ("quarter", "")])
def test_periods_follow_prediction_time(command, loans, by, pattern):
    period = loans.time.dt.strftime(pattern) if pattern else loans.time.dt.to_period("Q").dt.strftime("%Y-Q%q")
    arguments = "scores.csv", "labels.csv", "-c", "c.yaml", "--by", by
    rows = [row for row in command.report(*arguments)["periods"] if row["segment"] == "shop=b"]
    groups = dict(list(loans[loans.shop == "b"].groupby(period)))
    assert [(row["period"], row["positives"]) for row in rows] == [(name, g.label.sum()) for name, g in groups.items()]
    for row, group in list(zip(rows, groups.values(), strict=True))[:20]:
        defined = group.label.nunique() == 2
        assert row["auc"] == (pytest.approx(roc_auc_score(group.label, group.score), abs=1e-12) if defined else None)

    cells = [
        row for row in csv.DictReader(io.StringIO(command("replay", *arguments, "--csv"))) if "b" in row["segment"]
    ]
    assert [(row["period"], row["gini"] and float(row["gini"])) for row in cells] == [
        (row["period"], "" if row["gini"] is None else row["gini"]) for row in rows
    ]
    assert rows[-1]["period"] in command("replay", *arguments)


def test_periods_of_multiclass_and_undated_pairs(command):
    events = [{"score": np.eye(3)[n % 3].tolist(), "label": "abc"[n % 3]} for n in range(12)]
    events[:6] = [event | {"time": "2026-02-03"} for event in events[:6]]
    config = command.file("c.yaml", {"defaults": {"classes": ["a", "b", "c"]}})
    arguments = command.file("e.jsonl", events), "-c", config, "--by", "month"
    rows = command.report(*arguments)["periods"]
    assert [(row["period"], row["auc"]) for row in rows if not row["segment"]] == [("2026-02", 1), ("undated", 1)]
    assert re.search(r"\(whole\) +2026-02\+ +6 ", command("replay", *arguments))


def test_the_table_tells_each_incident(command, two_dips, monkeypatch):
    drift = command.report(*two_dips)["drift"]
    fires = [event for event in drift if event["kind"] == "fire"]
    monkeypatch.setattr(episode_log, "KEPT", 1)
    table = command("replay", *two_dips)
    assert f"Drift: 2 incidents, from {len(fires)} episodes." in table
    assert table.count("still firing") == table.count("  cleared  ") == 1
    first = next(event for event in fires if event["signal"] == "sequential" and not event["segment"])
    assert 14_500 < first["onset_event"] < 15_500
    deepest = command.report(*two_dips)["incidents"][0]["deepest_drop"]
    assert f"AUC fell by {deepest:.3f}\n  The scores no longer mean what they did" in table
    assert f"  began    {first['onset_time']} (pair {first['onset_event']:,})" in table
    assert "fell where shop is b" in table


def test_looking_on_changes_no_result(command, two_dips):
    watched = command.report(*two_dips, "--html", "out.html", "--openmetrics", "out.om", "--step", "1d")
    assert watched == command.report(*two_dips)
    page = (command.folder / "out.html").read_text()
    assert max(len(json.loads(found)) for found in re.findall(r'"pairs":(\[[\d,]+\])', page)) > 200


def test_users_text_stays_text(command):
    events = [
        {"model": text, "version": text, "shop": text, "score": n, "label": n, "time": 1_750_000_000 + 100 * n}
        for text in HOSTILE
        for n in (0, 1)
    ]
    arguments = "replay", command.file("e\x1b.jsonl", [*events, {"score": "\x1b[2J"}]), "--segment", "shop"
    table = command(*arguments, "--openmetrics", "out.om", "--full")
    assert "\x1b" not in table + command.said
    assert r"\u202e[bold]x[/bold]:smile:" in table
    assert max(map(cell_len, table.splitlines())) <= 80

    sheet = command(*arguments, "--csv")
    assert "'=1+1,'=1+1,shop==1+1," in sheet
    assert not re.search(r'(^|[,;])"?[=@]', sheet, re.MULTILINE)

    families = strict_families(command.folder / "out.om")
    assert {sample.labels["model"] for sample in families["aucwatch_auc"].samples} == set(HOSTILE)


def test_history_is_strict_openmetrics_across_spills(command, loans, monkeypatch):
    monkeypatch.setattr(backfill, "_HELD_LINES", 0)
    monkeypatch.setattr(backfill, "_HELD_LINES_PER_SERIES", 3)
    command("replay", "scores.csv", "labels.csv", "-c", "c.yaml", "--openmetrics", "out.om", "--step", "30d")
    assert "last_over_time(...[720h])" in command.said
    families = strict_families(command.folder / "out.om")
    samples = families["aucwatch_predictions"].samples
    seconds = (loans.time - pandas.Timestamp(0)).dt.total_seconds()
    assert len(samples) > 14
    assert [sample.value for sample in samples] == [(seconds <= float(sample.timestamp)).sum() for sample in samples]
