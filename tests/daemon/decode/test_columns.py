"""Corrections, features, numeric segments and label times."""

import io
import math
from contextlib import closing

import numpy as np
import pyarrow.parquet
import pytest

from aucwatch.config.model import Bins, Feature, FieldMapping, ModelSettings, Settings
from aucwatch.decode import Unreadable, parse_body
from aucwatch.events import Batch
from aucwatch.replay.spool import Spool
from tests.daemon.decode.helpers import DEFAULTS, PLAIN, Decoded, from_file, jsonl, models, posted
from tests.daemon.decode.ways import every_way

PAIR = {"score": 0.5, "label": 1}
REPLACING = FieldMapping(fill={"replace": "true"})
TWO_TIMES = FieldMapping({"label_time": "known"})
DAY = 86400


def values(batch, name):
    column = batch.features[name]
    texts = column.texts.cells() if column.texts else [None] * len(batch)
    assert not any(text and not math.isnan(number) for text, number in zip(texts, column.numbers, strict=True))
    return [text if math.isnan(number) else number for text, number in zip(texts, column.numbers, strict=True)]


@every_way
def test_a_label_is_replaced_or_taken_back(read):
    rows = [
        {"id": "a", "score": None, "label": 1, "replace": True},
        {"id": "b", "score": None, "label": None, "replace": True},
        {"id": "c", "score": 0.5, "label": None, "replace": True},
        {"id": "d", "score": None, "label": 0, "replace": False},
        {"id": "e", "score": None, "label": None, "replace": False},
    ]
    result = read(rows)
    assert result.column("id", "label", "replace") == [
        ("a", "1", True), ("b", None, True), ("c", None, None), ("d", "0", None)
    ]  # fmt: skip
    assert [reason for _, reason in result.refused] == ["incomplete"]


def test_nothing_is_taken_back_where_no_label_is_stated():
    assert posted('{"id":"a","label":null}', REPLACING).column("id", "replace") == [("a", True)]
    assert posted("id,label\na,NA\n", REPLACING).column("id", "replace") == [("a", True)]
    for body in ('{"id":"a"}', '{"id":"a","lable":1}', "id,score\na,\n", '{"label":null}'):
        assert [reason for _, reason in posted(body, REPLACING).refused] == ["incomplete"]
    assert "neither true nor false" in posted('{"id":"a","label":1,"replace":"maybe"}').notices[0]


@every_way
def test_segments_keep_the_names_that_became_fields(read):
    settings = models(segments=("replace", "predicted", "label_time"))
    row = {"score": 0.9, "label": 1, "replace": "yes", "said": "0", "label_time": "late"}
    result = read([row], FieldMapping({"predicted": "said"}), settings)
    assert result.batch.replace is None
    assert result.column("score", "replace", "predicted", "label_time") == [(0.9, "yes", "0", "late")]


@every_way
def test_features_read_alike_in_every_way(read):
    features = (
        Feature("income"),
        Feature("app"),
        Feature("zip", "category"),
        Feature("new"),
        Feature("rate", "numeric"),
    )
    columns = {
        "pay": [1.5, None, -2.0],
        "app": ["web", "NA", "x" * 300],
        "zip": [1234, 7, None],
        "new": [True, False, None],
        "rate": ["0.5", "high", "1e999"],
        "unlisted": [1, 2, 3],
    }
    rows = [PAIR | dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    batch = read(rows, FieldMapping({"income": "pay"}), models(features=features)).batch
    assert {name: values(batch, name) for name in batch.features} == {
        "income": [1.5, None, -2],
        "app": ["web", None, None],
        "zip": ["1234", "7", None],
        "new": ["true", "false", None],
        "rate": [0.5, None, None],
    }


@pytest.mark.parametrize("copies", [1, 200])
def test_a_feature_never_rejects_its_event(copies):
    cells = ["[1]", "{}", '"a\\u0000"', '"\\ud800"', "NaN", "9" * 400, "1", "true", '"1"', '""']
    body = "".join(f'{{"score":0.5,"label":1,"x":{cell}}}\n' for cell in cells) * copies
    result = posted(body, settings=models(features=(Feature("x"),)))
    assert values(result.batch, "x") == [*[None] * 6, 1, "true", "1", None] * copies


def test_csv_cells_that_spell_numbers():
    settings = models(features=(Feature("x"),))
    table = "score;label;x\n" + "".join(f"0,5;1;{cell}\n" for cell in ["1,5", "007", "", "3rd", "1.234", "5%"])
    assert values(posted(table, settings=settings).batch, "x") == [1.5, 7, None, "3rd", None, 0.05]


def test_each_model_reads_a_field_in_its_own_way():
    settings = Settings(
        ModelSettings(features=(Feature("x"),), segments=("x",), bins=(Bins("x", (10.0,)),)),
        {"codes": ModelSettings(features=(Feature("x", "category"),), segments=("x",))},
    )
    result = posted("model,score,label,x\ncodes,0.5,1,007\nother,0.5,1,007\n", settings=settings)
    assert (values(result.batch, "x"), result.column("x")) == (["007", 7], ["007", "<10"])


@every_way
def test_a_numeric_segment(read):
    settings = models(segments=("amount",), bins=(Bins("amount", (100.0, 1000.5)),))
    rows = [PAIR | {"amount": cell} for cell in ["99.9", "100", "1000.5", "lots", None]]
    result = read(rows, settings=settings)
    assert result.column("amount") == ["<100", "100 to <1000.5", ">=1000.5", None, None]
    assert "in no bin" in result.notices[0]
    assert not read([*rows[:3], rows[4]], settings=settings).notices


def test_the_new_columns_survive_slicing_joining_and_storage():
    settings = models(features=(Feature("x"),), ignored_score=(-1.0,))
    events = [PAIR | {"id": "a", "x": "a", "replace": True}, {"score": -1, "label": 0, "x": 2}]
    full, bare = posted(jsonl(*events), settings=settings).batch, posted(jsonl(PAIR)).batch
    assert (bare.replace, bare.unscored, bare.features) == (None, None, {})
    with closing(Spool()) as spool:
        joined = spool.get(spool.put(Batch.concat([bare, full, full[1:]])), Batch)[np.array([3, 1, 0])]
    assert values(joined, "x") == [2, "a", None]
    assert (joined.replace.tolist(), joined.unscored.tolist()) == ([False, True, False], [True, False, False])


@every_way
def test_a_row_with_two_times_is_a_prediction_and_a_later_label(read):
    rows = [
        {"id": None, "score": 0.9, "label": 1, "time": "1970-01-02", "known": "1970-01-05"},
        {"id": None, "score": 0.8, "label": None, "time": "1970-01-02", "known": None},
        {"id": "a", "score": 0.7, "label": 0, "time": "1970-01-03", "known": "1970-01-04"},
        {"id": None, "score": 0.6, "label": 0, "time": "1970-01-03", "known": None},
        {"id": "b", "score": 0.5, "label": 1, "time": "1970-01-03", "known": "soon"},
    ]
    result = read(rows, TWO_TIMES)
    assert result.column("score", "label", "time") == [
        (0.9, None, DAY), (None, "1", 4 * DAY), (0.8, None, DAY), (0.7, None, 2 * DAY), (None, "0", 3 * DAY),
        (0.6, "0", 2 * DAY),
    ]  # fmt: skip
    first, again, second, *rest = result.column("id")
    assert first == again != second
    assert rest == ["a", "a", None]
    assert first not in read(rows, TWO_TIMES).column("id")
    assert result.message.startswith("label_time 'soon'")


def test_only_the_source_that_names_label_time_is_split():
    body = jsonl(PAIR | {"known": "2026-03-02", "label_time": "2026-03-02"})
    raw_batches = [parse_body(body, "", mapping, DEFAULTS) for mapping in (PLAIN, TWO_TIMES, PLAIN)]
    assert Decoded(raw_batches).sizes == [1, 2, 1]


def parquet(table):
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("score", ["out.p", "out.a.b", "out.a.c", "out.list.1", "out.text.p", "out.a", "out.none"])
def test_a_path_into_a_struct_gives_what_it_does_in_json(score):
    full = {"p": 0.1, "a.b": 0.2, "a": {"b": 0.3, "c": 0.4}, "list": [0.5, 0.6], "text": '{"p": 0.7}'}
    outs = full, None, full | {"p": None, "a": None}
    rows = [{"id": "abc"[row], "out": out, "truth": {"y": row % 2}} for row, out in enumerate(outs)]
    mapping = FieldMapping({"score": score, "label": "truth.y"})
    ours, theirs = (from_file(data, mapping) for data in (parquet(pyarrow.Table.from_pylist(rows)), jsonl(*rows)))
    assert (ours.events, ours.refused) == (theirs.events, theirs.refused)
    assert ("score" in ours.events[0]) == (score not in ("out.a", "out.none"))


def test_a_damaged_field_of_a_struct_matters_only_if_it_is_read():
    broken = pyarrow.array([b"\xff"]).view(pyarrow.string())
    out = pyarrow.StructArray.from_arrays([pyarrow.array([0.5]), broken], ["p", "note"])
    data = parquet(pyarrow.table({"id": ["a"], "out": out}))
    assert from_file(data, FieldMapping({"score": "out.p", "time": "at"})).column("score") == [0.5]
    with pytest.raises(Unreadable, match="damaged"):
        from_file(data, FieldMapping({"score": "out.p", "version": "out.note"}))
