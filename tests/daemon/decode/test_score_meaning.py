"""Scores that are not what they seem."""

import json
import struct

import pyarrow
import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.config.model import FieldMapping
from tests.daemon.decode.helpers import from_file, jsonl, models, posted
from tests.daemon.decode.test_model_servers import capture, logged, tensor, v2
from tests.daemon.decode.ways import BASE, as_parquet, auc, every_way, from_records

WINNERS = [(1, 0.9, 1), (1, 0.6, 1), (0, 0.65, 1), (1, 0.7, 0), (0, 0.6, 0), (0, 0.9, 0)]
CONFIDENT = [{"predicted": said, "confidence": score, "label": label} for said, score, label in WINNERS]
WITH_PREDICTED = FieldMapping({"score": "confidence", "predicted": "predicted"})
SCORES = [score for score, _ in BASE]


@every_way
def test_the_confidence_of_the_winning_class(read):
    turned = read(CONFIDENT, WITH_PREDICTED)
    assert (turned.column("score"), turned.notices) == (SCORES, [])
    unturned = read(CONFIDENT, FieldMapping({"score": "confidence"}))
    assert auc(unturned) == pytest.approx(4 / 9)
    assert "--predicted" in unturned.notices[0]


def test_a_column_of_predicted_classes_warns_only_beside_scores_that_are_all_high():
    table = "y_pred,score,label\n" + "".join(f"{said},{score},{label}\n" for said, score, label in WINNERS)
    assert "--predicted" in posted(table).notices[0]
    assert not posted(table + "0,0.1,0\n").notices


def test_a_confidence_keeps_the_direction_of_its_model():
    scores = posted(jsonl(*CONFIDENT), WITH_PREDICTED, models(higher_score="negative")).column("score")
    assert scores == [0.1, 0.4, 0.65, 0.3, 0.6, 0.9]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"predicted": None}, "no predicted class"),
        ({"predicted": "cat"}, "'cat' is not"),
        ({"confidence": 90}, "0 to 1"),
    ],
)
def test_a_confidence_that_cannot_be_turned_is_rejected(change, words):
    result = posted(jsonl(CONFIDENT[0] | change, {"id": "a", "label": 1}), WITH_PREDICTED)
    assert words in result.message
    assert result.column("id") == ["a"]


def test_the_label_cannot_be_the_predicted_class():
    assert "both read from" in posted('{"score":0.9,"label":1}', FieldMapping({"predicted": "label"})).message


def test_replies_that_hold_a_confidence():
    rows = [{"label": ["NEGATIVE", "POSITIVE"][said], "score": score} for said, score, _ in WINNERS]
    said, scores, _ = map(list, zip(*WINNERS, strict=True))
    tensors = v2(tensor(said, [6], "label", "INT64"), tensor(scores, [6], "p"))
    named = FieldMapping({"predicted": "label"})
    for body in ({"predictions": rows}, tensors):
        assert logged(body, predicted="label").column("score") == SCORES
        assert logged(body, mapping=named).column("score") == SCORES
        assert "?predicted=" in logged(body).notices[0]
        assert len(logged(body, predicted="other").rejections) == 6
    for record in (tensors, capture(json.dumps({"predictions": rows}), "JSON")):
        assert from_records([record], named).column("score") == SCORES
        assert "predicted" in from_records([record]).notices[0]
    assert not logged({"predictions": [{"predicted_label": 0, "score": 0.2}, {"label": 1, "score": 0.8}]}).notices
    assert logged({"predictions": [[0.8, 0.2]]}, mapping=named).column("score") == [0.2]


@every_way
@pytest.mark.parametrize("columns", [["cat", "dog", "fox"], ["fox", "cat", "dog"]])
def test_a_column_for_each_class(read, columns):
    classes = ("cat", "dog", "fox")
    table = [(0.7, 0.2, 0.1, "cat"), (0.3, 0.4, 0.3, "cat"), (0.4, 0.5, 0.1, "dog"), (0.2, 0.3, 0.5, "fox")]
    rows = [dict(zip((*classes, "label"), row, strict=True)) for row in [*table, (0.5, None, 0.5, "cat")]]
    result = read(rows, FieldMapping().naming({"score": columns}), models(classes=classes))
    by_class = zip(classes, zip(*result.column("class_scores"), strict=True), strict=True)
    aucs = [roc_auc_score([label == name for label in result.column("label")], scores) for name, scores in by_class]
    assert aucs == [0.75, 1, 1]
    assert "lacks its part 'dog'" in result.message


def test_two_logits_are_refused_until_the_user_chooses():
    logits = [[5, 6], [0, 3], [8, 7], [1, 0]]
    for body in ({"predictions": logits}, v2(tensor(logits, [4, 2]))):
        refused = logged(body)
        assert (len(refused.rejections), refused.events) == (4, [])
        assert "?column=1-0" in refused.rejections[0].message
        assert logged(body, column="1-0").column("score") == [1, 3, -1, -1]
        assert logged(body, column="1").column("score") == [6, 3, 7, 0]
    assert "two numbers" in logged({"predictions": [[0.9, 0.8]]}).message
    record = v2(tensor(logits, [4, 2]))
    assert len(from_records([record]).rejections) == 4
    assert from_records([record], FieldMapping({"score": "1-0"})).column("score") == [1, 3, -1, -1]


def test_a_topic_of_replies_can_name_its_output():
    record = v2(tensor([0.25], [1], "churn"), tensor([0.75], [1], "fraud"))
    assert from_records([record], FieldMapping({"score": "fraud"})).column("score") == [0.75]


@every_way
def test_a_code_for_not_scored(read):
    rows = [{"score": float(score), "label": label} for score, label in [*BASE, (-1, 1), (-1, 0), (-1, 0)]]
    assert read(rows, settings=models(ignored_score=(-1.0,))).column("unscored") == [None] * 6 + [True] * 3
    assert read(rows).batch.unscored is None


def test_a_code_for_not_scored_needs_no_predicted_class():
    result = posted('{"confidence":-1,"id":"a"}', WITH_PREDICTED, models(ignored_score=(-1.0,)))
    assert result.column("unscored") == [True]


@every_way
def test_json_held_as_text(read):
    rows = [{"reply": json.dumps({"p": score, "note": "a, b"}), "label": label} for score, label in BASE]
    assert read(rows, FieldMapping({"score": "reply.p"})).column("score") == SCORES


def test_a_record_that_was_encoded_twice():
    assert from_records([json.dumps({"score": 0.9, "label": 1})]).column("score") == [0.9]


def test_float32_is_read_as_it_is_printed():
    narrow = pyarrow.float32()
    table = pyarrow.table(
        {
            "score": pyarrow.array([0.7, None], narrow),
            "both": pyarrow.array([[0.3, 0.7], None], pyarrow.list_(narrow)),
            "label": [1, 1],
            "id": [1, 2],
        }
    )
    for path in ("score", "both.1"):
        assert from_file(as_parquet(table), FieldMapping({"score": path})).column("score") == [0.7, None]
    packed = struct.pack("<f", 0.7)
    assert logged(v2(tensor(struct.unpack("<f", packed), [1], datatype="FP32"))).column("score") == [0.7]
    binary = tensor(None, [1], datatype="FP32") | {"parameters": {"binary_data_size": 4}}
    assert logged(json.dumps(v2(binary)).encode() + packed).column("score") == [0.7]


@pytest.mark.parametrize(
    ("reply", "scores"),
    [
        ({"predictions": [1], "probabilities": [0.85]}, [0.85]),
        ({"predictions": [1], "probabilities": [0.15, 0.85]}, [0.85]),
        ({"predictions": [1, 0], "probabilities": [0.85, 0.15]}, [0.85, 0.15]),
        ({"predictions": [1, 0], "probabilities": [[0.15, 0.85], [0.6, 0.4]]}, [0.85, 0.4]),
    ],
)
def test_classes_with_their_scores_beside_them(reply, scores):
    record = jsonl(capture(json.dumps(reply), "JSON"))
    assert from_file(record).column("score") == scores
    assert from_file(record, FieldMapping({"score": "probabilities"})).column("score") == scores
    assert from_file(record.replace(b"probabilities", b"pd"), FieldMapping({"score": "pd"})).column("score") == scores
    assert logged(reply).column("score") == scores


@every_way
def test_a_probability_that_is_read_as_a_confidence_warns(read):
    rows = [{"predicted": int(score > 0.5), "confidence": score, "label": label} for score, label in BASE]
    assert "leave `predicted` out" in read(rows, WITH_PREDICTED).notices[0]


@pytest.mark.parametrize(("said", "whole", "code"), [("label", 1, []), ("pred", 100, []), ("pred", 1, [-1])])
def test_other_signs_of_a_confidence(said, whole, code):
    rows = [{said: each, "score": score * whole, "y": label} for each, score, label in WINNERS]
    rows += [{"score": score, "y": 0} for score in code]
    found = from_file(jsonl(*rows), FieldMapping({"label": "y"}), models(ignored_score=(-1.0,)))
    assert "--predicted" in found.notices[0]


def test_the_difference_of_two_logits_is_not_taken_for_a_confidence():
    found = logged({"predictions": [[3, 3.9], [2.5, 2.6]]}, column="1-0")
    assert (found.column("score"), found.notices) == (pytest.approx([0.9, 0.1]), [])
