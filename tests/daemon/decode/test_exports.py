"""What common tools write by default: the clean file's result, or a message with the cure."""

import io
import json
import math
import pickle

import pandas
import pytest

from aucwatch.config.model import FieldMapping
from aucwatch.decode import Unreadable
from tests.daemon.decode.helpers import from_file, jsonl, models

TABLE = pandas.DataFrame({"score": [0.9, 0.1], "label": [1, 0]})


def feather():
    TABLE.to_feather(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        pytest.param(TABLE.to_json(), 'orient="records"', id="pandas columns"),
        pytest.param(TABLE.to_json(orient="split"), 'orient="records"', id="pandas split"),
        pytest.param(TABLE.to_json(orient="index"), 'orient="records"', id="pandas index"),
        pytest.param(feather(), "save it as CSV or Parquet", id="feather"),
        pytest.param(pickle.dumps(TABLE), "save it as CSV or Parquet", id="pickle"),
        pytest.param('score,label,note\n0.9,1,"a \\"b\\" c"\n', "in Spark", id="Spark quotes"),
        pytest.param("score label\n0.9 1\n", "Spaces do not separate", id="spaces"),
        pytest.param("score\tlabel\na\t0.9\t1\n", "name every column", id="unquoted row names"),
        pytest.param('2026-03-02 10:15:04,123 INFO {"score": 0.9, "label": 1}\n', "text before the JSON", id="logging"),
    ],
)
def test_the_message_names_the_cure(data, words):
    try:
        message = from_file(data).message
    except Unreadable as error:
        message = str(error)
    assert words in message


@pytest.mark.parametrize("copies", [1, 200])
def test_nan_is_a_gap_in_a_text_field(copies):
    rows = [
        {"id": 1, "score": 0.9, "label": math.nan, "version": math.nan, "shop": 7},
        {"id": math.nan, "score": 0.1, "label": 0, "version": "a", "shop": math.nan},
    ]
    result = from_file("".join(json.dumps(row) + "\n" for row in rows * copies), settings=models(segments=("shop",)))
    assert result.column("id", "label", "version", "shop") == [("1", None, "", "7"), (None, "0", "a", None)] * copies


def test_a_json_key_in_another_letter_case_gets_a_warning():
    data = jsonl({"score": 0.9, "label": 1, "Time": "2026-03-02", "Shop": "a", "shop": "b"}) * 2
    (notice,) = from_file(data, settings=models(segments=("shop",))).notices
    assert "`fields: {time: Time}`" in notice
    assert not from_file(data, FieldMapping({"time": "Time"})).notices
