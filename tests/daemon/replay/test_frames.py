"""`aucwatch.replay`, as it is called from a notebook."""

import inspect
import logging
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas
import polars
import pyarrow
import pytest
from sklearn.metrics import roc_auc_score

import aucwatch
from aucwatch.commands.replay import replay as replay_command
from aucwatch.decode import frames

NAMES = {"score": "pd", "label": "defaulted", "time": "booked"}
KINDS = {
    "pandas": lambda table: table,
    "pandas on Arrow": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "nullable pandas": lambda table: table.convert_dtypes(),
    "polars": polars.from_pandas,
    "lazy polars": lambda table: polars.from_pandas(table).lazy(),
    "arrow": pyarrow.Table.from_pandas,
    "arrow stream": lambda table: pyarrow.Table.from_pandas(table).to_reader(77),
    "list": lambda table: [table[:100], polars.from_pandas(table[100:])],
}


@pytest.fixture
def loans(monkeypatch):
    monkeypatch.setattr(frames, "_ROWS", 128)
    random, count = np.random.default_rng(0), 400
    table = pandas.DataFrame({"defaulted": random.random(count) < 0.3})
    table["pd"] = (1 / (1 + np.exp(1 - random.normal(table.defaulted)))).astype("float32")
    table["booked"] = pandas.date_range("2025-01-01", periods=count, freq="21h", tz="Asia/Tokyo")
    table["shop"] = pandas.Categorical(random.choice(["a", "b", None], count))
    return table


def auc_of(table):
    return pytest.approx(roc_auc_score(table.defaulted, table.pd), abs=1e-12)


def segments(result):
    return {row["segment"]: row["auc"] for row in result.windows if row["window"] == "all"}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_frame_gives_the_figures_of_its_local_quarters(loans, kind):
    zone = "Asia/Tokyo" if kind == "arrow stream" else None  # A stream cannot be looked at first.
    result = aucwatch.replay(KINDS[kind](loans), **NAMES, by="quarter", segment="shop", timezone=zone)
    quarters = loans.groupby(loans.booked.dt.tz_localize(None).dt.to_period("Q").dt.strftime("%Y-Q%q"))
    found = {row["period"]: row["auc"] for row in result.periods if not row["segment"]}
    assert found == {name: auc_of(part) if len(part) > 1 else None for name, part in quarters}
    assert segments(result)["shop=b"] == auc_of(loans[loans.shop == "b"])


def test_a_frame_a_path_and_the_command_agree(command, loans):
    loans.to_parquet("a.parquet")
    report = command.report("a.parquet", *(f"--{flag}={name}" for flag, name in NAMES.items()), "--by", "half")
    for source in loans, "a.parquet", command.folder / "a.parquet":
        assert aucwatch.replay(source, **NAMES, by="half").to_dict() == report


def test_the_keywords_are_the_flags():
    flags = {each.name for each in replay_command.params} - {"files", "json", "full", "csv", "fill"}
    assert inspect.signature(aucwatch.replay).parameters.keys() == flags | {"frame", "set"}


def test_indexes_are_columns(loans):
    expected = aucwatch.replay(loans, **NAMES, segment="shop").windows
    assert aucwatch.replay(loans.set_index(["shop", "booked"]), **NAMES, segment="shop").windows == expected
    assert aucwatch.replay(loans.set_index("booked", drop=False), **NAMES, segment="shop").windows == expected
    unnamed = loans.set_index("booked").rename_axis(None)
    assert aucwatch.replay(unnamed, **NAMES | {"time": "index"}, segment="shop").windows == expected
    scores, labels = loans[["pd"]].rename_axis("loan"), loans[["defaulted"]].rename_axis("loan")[::-1]
    assert segments(aucwatch.replay([labels, scores], score="pd", label="defaulted", id="loan")) == {"": auc_of(loans)}


def test_odd_columns(loans):
    loans["band"], loans["unread"] = pandas.cut(loans.pd, [0, 0.3, 1]), [object()] * len(loans)
    loans["booked"] = loans.booked.dt.tz_localize(None).dt.to_period("M")
    odd = loans.astype({"pd": object, "defaulted": object})
    odd.loc[0, "pd"], odd.loc[1, "defaulted"], odd.loc[2, "pd"] = "n/a?", pandas.NA, Decimal(float(loans.pd[2]))
    odd.loc[3, "defaulted"] = np.int64(loans.defaulted[3])
    result = aucwatch.replay(odd.rename(columns={"pd": 0}), **NAMES | {"score": 0}, segment="band", by="month")
    assert segments(result)["band=(0.3, 1.0]"] == auc_of(loans[2:].query("pd > 0.3"))
    assert result.periods[0]["period"] == "2025-01"
    assert result.to_dict()["rejected"] == 2
    assert result.messages[0].startswith("rejected the frame, row 1: score")


def test_python_values_as_flags(loans):
    loans["known"] = (loans.booked + timedelta(days=20)).where(loans.defaulted)
    flags = {"label_time": "known", "by": "year", "until": date(2025, 7, 1), "set": {"version": 7}}
    result = aucwatch.replay(loans, **NAMES, **flags, horizon=[timedelta(days=7), "30d"], window=100, reference=loans)
    assert [(row["version"], row["horizon"], row["positives"] > 0) for row in result.periods[-2:]] == [
        ("7", "7d", False),
        ("7", "30d", True),
    ]
    assert result.to_dict()["references"][0]["auc"] == auc_of(loans)


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
@pytest.mark.parametrize("flag", ["score", "label", "time", "id", "segment", "feature", "label_time"])
def test_a_missing_column_is_named(loans, kind, flag):
    with pytest.raises(aucwatch.ReplayError, match=r"'absent'.*defaulted, pd"):
        aucwatch.replay(KINDS[kind](loans.assign(id=range(len(loans)))), **NAMES | {flag: "absent"})


def test_other_faults_are_the_same_error(loans):
    for frame, flags, words in [
        (loans[:0], {}, "the frame: it is empty"),
        ([loans, polars.DataFrame()], {}, "frame 2: it is empty"),
        ([], {}, "empty"),
        ([loans, loans], {}, "twice"),
        ({"pd": [1]}, {}, "it is a dict"),
        (loans.pd, {}, "cannot be read as an Arrow table"),
        ("absent.csv", {}, "absent.csv"),
        (loans, {"predicted": "absent"}, "absent"),
        (loans, {"by": "decade"}, "one of day"),
        (loans, {"id": ["shop", "absent"]}, "absent"),
        (loans, {"reference": loans[["pd"]]}, "the reference frame.*defaulted"),
    ]:
        with pytest.raises(aucwatch.ReplayError, match=words):
            aucwatch.replay(frame, **NAMES, **flags)


def test_the_display_and_the_report_keep_text_as_text(command, loans):
    result = aucwatch.replay(loans, **NAMES, set={"model": "<img src=x>"})
    shown = result._repr_html_()
    assert "<td>&lt;img src=x&gt;</td>" in shown
    assert "<img" not in shown
    for text in shown, repr(result):
        assert f"{roc_auc_score(loans.defaulted, loans.pd):.4f}" in text
        assert "the AUC was not watched" in text
    aucwatch.replay(loans, **NAMES, set={"model": "<img src=x>"}, html="at-once.html")
    loans["pd"] = 0.5
    result.to_html("later.html")
    assert (command.folder / "later.html").read_text() == (command.folder / "at-once.html").read_text()
    with pytest.raises(aucwatch.ReplayError, match="looks like an input"):
        result.to_html(command.file("data.csv", "kept"))


def test_the_engines_warnings_are_kept_and_no_handler_stays(loans):
    result = aucwatch.replay(loans, **NAMES, feature="shop", reference=loans.drop(columns="shop"))
    assert any("the reference has no feature 'shop'" in message for message in result.messages)
    assert not logging.getLogger("aucwatch.monitor.signals").handlers


QUIET = """
import logging, sys
import aucwatch
assert not {"numpy", "msgspec", "click", "pyarrow"} & sys.modules.keys()
from aucwatch.replay import job
result = aucwatch.replay(sys.argv[1], reference=sys.argv[1])
assert result.windows[0]["auc"] == 1 and len(result.messages) > 2
assert not logging.root.handlers and logging.root.level == logging.WARNING
"""


def test_the_import_is_light_and_the_call_is_quiet(command):
    file = command.file("a.csv", "score,label\n.9,1\n.8,1\n.1,0\n.2,0\nx,1\n")
    done = subprocess.run([sys.executable, "-c", QUIET, file], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
