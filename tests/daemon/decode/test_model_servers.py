import base64
import gzip
import json
import struct

import pytest

from aucwatch.config.model import FieldMapping
from aucwatch.decode import parse_inference, parse_records
from tests.daemon.decode.helpers import DEFAULTS, PLAIN, Decoded, from_file, jsonl, limited, models, sent

LOGGER = {
    "CE-TYPE": "org.kubeflow.serving.inference.response",
    "Ce-Id": "call",
    "Ce-Time": "2026-03-02T10:15:04.500000000Z",
    "Ce-Inferenceservicename": "service",
}
THREE_CLASSES = models(classes=("a", "b", "c"))
CAPTURE_PATH = "/data/capture/churn/blue/2026/03/02/10/part.jsonl"


def tensor(data, shape, name="output-0", datatype="FP64"):
    return {"name": name, "datatype": datatype, "shape": shape, "data": data}


def v2(*outputs, **keys):
    return {"model_name": "risk", "model_version": "3", "id": "tx", "outputs": list(outputs)} | keys


def logged(body, headers=LOGGER, mapping=PLAIN, settings=DEFAULTS, **query):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    raw = parse_inference(body, headers, query, mapping, settings)
    return None if raw is None else Decoded([raw], settings)


@pytest.mark.parametrize(
    ("rows", "query"),
    [
        ([0.25, 0.75], {}),
        ([0.25, 0.75], {"column": "0"}),
        ([[0.25], [0.75]], {}),
        ([[0.75, 0.25], [0.25, 0.75]], {}),
        ([[0.25, 0, 0], [0.75, 0, 0]], {"column": "0"}),
        ([{"label": 0, "score": 0.25}, {"label": 1, "score": 0.75}], {}),
        ([{"0": 0.75, "1": 0.25}, {"0": 0.25, "1": 0.75}], {}),
        ([{"bad": 0.25, "good": 0.75}, {"bad": 0.75, "good": 0.25}], {"column": "bad"}),
        ([{"p": [0.75, 0.25], "q": 1}, {"p": [0.25, 0.75], "q": 1}], {"output": "p"}),
    ],
)
def test_v1(rows, query):
    assert logged({"predictions": rows}, **query).column("model", "id", "score", "time") == [
        ("service", "call:0", 0.25, 1772446504.5),
        ("service", "call:1", 0.75, 1772446504.5),
    ]


@pytest.mark.parametrize(
    ("outputs", "query"),
    [
        ([tensor([0.75, 0.25, 0.25, 0.75], [2, 2])], {}),
        ([tensor([[0.75, 0.25], [0.25, 0.75]], [2, 2])], {}),
        ([tensor([0.25, 0.75], [2])], {}),
        ([tensor([0.25, 0.75], [2, 1])], {}),
        ([tensor([0, 1], [2], "predict"), tensor([0.25, 0.75], [2], "predict_proba")], {}),
        ([tensor([0, 1], [2], "a", "INT64"), tensor([0.25, 0.75], [2], "b")], {}),
        ([tensor([0, 1], [2], "a"), tensor([0.25, 9, 0.75, 9], [2, 2], "b")], {"output": "b", "column": "0"}),
    ],
)
def test_v2(outputs, query):
    for headers in (LOGGER, {}):
        found = logged(v2(*outputs), headers, **query).column("model", "version", "id", "score")
        assert found == [("risk", "3", "tx:0", 0.25), ("risk", "3", "tx:1", 0.75)]


@pytest.mark.parametrize(("row", "score"), [(0.7, 0.7), (0, 0), ({"score": 0.7}, 0.7), ({"score": [0.7]}, 0.7)])
def test_v1_with_one_row_and_no_list(row, score):
    assert logged({"predictions": row}).column("id", "score") == [("call", score)]


def test_binary_tensors_behind_the_json_and_gzip_without_a_header():
    first = tensor(None, [2], "class", "INT64") | {"parameters": {"binary_data_size": 16}}
    second = tensor(None, [2, 2], "probabilité", "FP32") | {"parameters": {"binary_data_size": 16}}
    body = json.dumps(v2(first, second), ensure_ascii=False).encode() + struct.pack("<2q4f", 0, 1, 0.75, 0.25, 0, 1)
    assert logged(gzip.compress(body)).column("score") == [0.25, 1]
    assert "cut short" in logged(body[:-1]).message


def test_a_multiclass_model_takes_the_whole_row():
    for body in (v2(tensor([0.5, 0.3, 0.2], [1, 3])), v2(tensor([0.5, 0.3, 0.2], [3]))):
        assert logged(body, settings=THREE_CLASSES).column("id", "class_scores") == [("tx", [0.5, 0.3, 0.2])]
        assert "whole row" in logged(body, settings=THREE_CLASSES, column="1").message


def test_where_the_id_and_the_model_come_from():
    headers = LOGGER | {"Ce-Metadata": '{"X-Request-Id":["request"],"X-Order":["order"]}'}
    body = v2(tensor([0.5], [1]))
    for source, expected in (("", "tx"), ("body", "tx"), ("ce-id", "call"), ("x-order", "order")):
        assert logged(body, headers, id_from=source).column("id") == [expected]
    named = FieldMapping(fill={"model": "chosen"})
    assert logged({"predictions": [0.5]}, headers, named).column("id", "model") == [("request", "chosen")]


@pytest.mark.parametrize(
    ("body", "query", "words"),
    [
        (v2(tensor([1, 2, 3], [1, 3])), {}, "?column="),
        (v2(tensor([1, 2], [1, 2])), {"column": "2"}, "2 values"),
        (v2(tensor([1, 2, 3], [2, 2])), {}, "shape"),
        (v2(tensor([1], [1], "a"), tensor([1], [1], "b")), {}, "the outputs are a, b"),
        (v2(tensor([1], [1])), {"output": "other"}, "?output="),
        (v2(tensor(["cat"], [1], datatype="BYTES")), {}, "not a number"),
        (v2(tensor([1], [1])), {"id_from": "X-Order"}, "metadataHeaders"),
        (v2(tensor([1, 2, 3], [1, 3])), {"column": "9"}, "?column=9 is out of range: the row has 3 values"),
        (v2(tensor([1], [1])), {"column": "1"}, "?column=1 is out of range: the row has 1 value,"),
        ({"id": "a", "predictions": [0.5]}, {"column": "1"}, "out of range"),
        ({"id": "a", "predictions": [{"score": 0.5}]}, {"column": "risk"}, "no score there"),
        ({"id": "a", "predictions": [[0.5, 0.5]]}, {"output": "zzz"}, "no object"),
        ({"id": "a", "predictions": [0.5]}, {"output": "zzz"}, "no object"),
        ({"id": "a", "predictions": {"score": [0.1, 0.2]}}, {}, "rows or classes"),
        ([v2(tensor([1], [1]))] * 2, {}, "array of responses"),
        ([{"predictions": [1]}], {}, "array of responses"),
        ({"outputs": {"a": [0.1, 0.2], "b": [1]}}, {}, "differ in length"),
        ({"result": {"risk": 0.1}}, {}, "has the keys result"),
        ([0.1, 0.2], {}, "no JSON object"),
        (0.1, {}, "no JSON object"),
        ({"predictions": [0.5]}, {}, "no id"),
        (b'{"predictions":[0.5', {}, "not valid JSON"),
    ],
)
def test_a_response_that_cannot_be_used_says_why(body, query, words):
    assert words in logged(body, {}, **query).message


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        ({"predictions": [0.5]}, {"Ce-Type": "org.kubeflow.serving.inference.request"}),
        ({"predictions": [0.5]}, LOGGER | {"Ce-Component": "explainer"}),
        ({"predictions": None, "message": "failed"}, LOGGER),
        ({"name": "risk", "inputs": [], "outputs": [{"name": "predict", "shape": [-1]}]}, LOGGER),
        ({"ready": True}, LOGGER),
        ([{"name": "risk", "state": "READY"}], LOGGER),
        ({"predictions": []}, LOGGER),
        ({"instances": [[0.5]]}, {}),
        (b"404 page not found", LOGGER),
        (b"", LOGGER),
        (b"OK", LOGGER),
    ],
)
def test_messages_without_predictions(body, headers):
    assert logged(body, headers) is None


def capture(output, encoding="CSV", request=None, **metadata):
    parts = {"endpointOutput": {"data": output, "encoding": encoding}}
    if request:
        parts["endpointInput"] = {"data": request, "encoding": "CSV"}
    return {"captureData": parts, "eventMetadata": {"eventId": "made", "inferenceTime": "2026-03-02"} | metadata}


@pytest.mark.parametrize(
    ("record", "scores"),
    [
        (capture("0.75\n"), [0.75]),
        (capture("0.75\n0.5"), [0.75, 0.5]),
        (capture("0.25,0.75"), [0.75]),
        (capture("0.25,0.75", request="1,2\n3,4\n"), [0.25, 0.75]),
        (capture("1,0.75", request="1,2\n"), [0.75]),
        (capture('{"predictions":[{"score":0.75,"predicted_label":1}]}', "JSON"), [0.75]),
        (capture('{"score":0.75}\n{"score":0.5}', "JSON"), [0.75, 0.5]),
        (capture("[[0.25,0.75]]", "JSON"), [0.75]),
        (capture(base64.b64encode(b"0.75").decode(), "BASE64"), [0.75]),
    ],
)
def test_sagemaker_capture(record, scores):
    result = from_file(jsonl(record), name=CAPTURE_PATH)
    assert result.column("score") == scores
    assert result.column("id") == (["made"] if len(scores) == 1 else ["made:0", "made:1"])
    assert set(result.column("model", "version", "time")) == {("churn", "blue", 1772409600)}


@pytest.mark.parametrize(
    "output",
    [
        "0.3,0.7",
        "[0.3,0.7]",
        "[[0.3,0.7]]",
        '{"probabilities":[0.3,0.7],"labels":[0,1]}',
        '{"predictions":[0.3,0.7]}',
        '{"predictions":{"score":[0.3,0.7]}}',
    ],
)
@pytest.mark.parametrize(
    ("two", "one"),
    [
        ("1,2\n\n3,4\n", '1,"two\nlines"'),
        ("x,y\n1,2\n3,4", "x,y\n1,2"),
        ('{"instances":[[1,2],[3,4]]}', '{"instances":[[1,2]]}'),
        ('{"instances":[1,2]}', '{"features":[1,2,3]}'),
        ("[[1,2],[3,4]]", "[1,2,3]"),
        ('{"x":1}\n{"x":2}', '{\n"x":1,\n"y":2\n}'),
        ('{"inputs":["good","bad"]}', '{"inputs":"good"}'),
        ('{"inputs":[{"shape":[2,1],"data":[1,2]}]}', '{"inputs":[{"shape":[1,2]},{"shape":[1,2]}]}'),
        ('{"dataframe_split":{"data":[[1],[2]]}}', '{"dataframe_records":[{"x":1}]}'),
    ],
)
def test_the_captured_input_says_how_many_rows_there_are(output, two, one):
    assert from_file(jsonl(capture(output, request=two))).column("id", "score") == [("made:0", 0.3), ("made:1", 0.7)]
    assert from_file(jsonl(capture(output, request=one))).column("id", "score") == [("made", 0.7)]


def test_rows_under_a_key():
    assert from_file(jsonl(capture('{"probabilities":[[0.7,0.3],[0.4,0.6]]}'))).column("score") == [0.3, 0.6]
    record = capture('{"risk":[0.3,0.6],"band":[1,2]}', request="1\n2")
    assert from_file(jsonl(record), FieldMapping({"score": "risk"})).column("score") == [0.3, 0.6]


@pytest.mark.parametrize(
    ("folder", "name", "place"),
    [
        ("churn", "blue/2026/03/02/10/part.jsonl", ("churn", "blue")),
        ("churn/blue", "../blue/2026/03/02/10/part.jsonl", ("churn", "blue")),
        ("churn/blue/2026/03/02/10", "part.jsonl", ("churn", "blue")),
        ("churn/blue/2026/03/02/10", "standard input", ("default", "")),
    ],
)
def test_the_endpoint_and_variant_do_not_depend_on_the_working_folder(tmp_path, monkeypatch, folder, name, place):
    file = tmp_path / "churn/blue/2026/03/02/10/part.jsonl"
    file.parent.mkdir(parents=True)
    file.write_bytes(b"")
    monkeypatch.chdir(tmp_path / folder)
    for read in (from_file, sent):
        assert read(jsonl(capture("0.5")), name=name).column("model", "version") == [place]


def test_sagemaker_capture_that_cannot_be_used():
    assert "one row or 2" in from_file(jsonl(capture('{"scores":[0.9,0.2]}', request="[1,2]"))).message
    assert "the input has 3 rows" in from_file(jsonl(capture("0.3,0.7", request="1\n2\n3"))).message
    assert "one row or 2" in from_file(jsonl(capture("0.1,0.2"))).message
    assert "endpointOutput" in from_file(jsonl({"captureData": {}})).message


def test_sagemaker_ground_truth_meets_its_capture_also_through_send():
    truth = {"groundTruthData": {"data": "1", "encoding": "CSV"}, "eventMetadata": {"eventId": "mine"}}
    data = jsonl(capture("0.5", inferenceId="mine"), truth)
    mapped = FieldMapping({"score": "p", "label": "y", "id": "tx", "model": "app"}, "%Y%m%d")
    for result in (from_file(data, name=CAPTURE_PATH), sent(data, mapped, name=CAPTURE_PATH)):
        assert result.column("id", "score", "label", "model") == [
            ("mine", 0.5, None, "churn"),
            ("mine", None, "1", None),
        ]
    assert from_file(data, FieldMapping(fill={"model": "set"}), name=CAPTURE_PATH).column("model") == ["set", "set"]


def test_the_daemon_chooses_the_score_of_a_reply_that_is_sent():
    data = jsonl(capture("0.25,0.125,0.625"), v2(tensor([0.25, 0.125, 0.625], [1, 3])))
    assert sent(data, FieldMapping({"score": "2"})).column("score") == [0.625] * 2
    assert sent(data, settings=models(classes=("a", "b", "c"))).column("class_scores") == [[0.25, 0.125, 0.625]] * 2


def test_kafka_records():
    pair = b'{"score":0.5,"label":1}'
    values = [
        b'{"score":0.5,"label":1,"time":1700000000}',
        b"%b\n{bad\n%b" % (pair, pair),
        b"[%b,%b]" % (pair, pair),
        json.dumps(v2(tensor([0.25, 0.75], [2])), indent=1).encode(),
        b"",
        b"\x0a\x04risk",
        b'{"note":"%b"}' % (b"x" * 500),
    ]
    settings = limited(line_bytes=400)
    result = Decoded([parse_records(values, [1.0, 2.0, None, 4.0, 5.0, 6.0, 7.0], range(10, 17), PLAIN, settings)])
    assert result.column("line", "time") == [(10, 1.7e9), (11, 2), (11, 2), (12, None), (12, None), (13, 4), (13, 4)]
    assert result.column("id")[-2:] == ["tx:0", "tx:1"]
    assert result.refused == [(11, "bad_syntax"), (15, "bad_syntax"), (16, "line_too_long")]


def test_many_kafka_records_keep_their_own_offsets_and_times():
    values = [b"{bad" if row == 300 else b'{"score":%d,"label":1}' % row for row in range(700)]
    raw = parse_records(values, [row + 0.5 for row in range(700)], list(range(0, 1400, 2)), PLAIN, DEFAULTS)
    assert Decoded([raw]).column("score", "line", "time") == [(n, 2 * n, n + 0.5) for n in range(700) if n != 300]


def test_other_query_parameters_fill_fields():
    result = logged({"predictions": [0.5]}, settings=models(segments=("shop",)), model="m", version="7", shop="x")
    assert result.column("model", "version", "shop") == [("m", "7", "x")]


def test_a_huge_id_is_not_copied_for_each_row():
    body = json.dumps(v2(tensor([0.5] * 100, [100]), id="x" * 10_000)).encode()
    raw = parse_inference(body, {}, {}, PLAIN, DEFAULTS)
    assert max(map(len, raw.columns["id"])) == 257
    assert Decoded([raw]).refused == [(row, "text_too_long") for row in range(1, 101)]
