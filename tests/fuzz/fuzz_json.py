"""The JSON readers, with Kafka's records and model servers' replies. Lines must be read as Python's json reads them."""

import json

from tests.fuzz.events import fuzz_events, posted

# isort: split
from aucwatch.decode import parse_inference, parse_records
from tests.daemon.decode.helpers import Decoded

TENSOR = {"name": "p", "datatype": "FP32", "shape": [1, 2], "data": [0.1, 0.9], "parameters": {"binary_data_size": 8}}
CAPTURE = {"endpointInput": {"data": "1\n2"}, "endpointOutput": {"data": "[0.1,0.9]", "encoding": "JSON"}}
SEEDS = [
    '{"score":0.5,"label":1,"id":"a","time":"2026-03-02T10:15:04.5+01:00","weight":2,"c":"x"}\n{"id":1,"label":true}\n',
    '[{"score":NaN,"label":"1","time":1772446504},\n {"model":"m","p":[1,{"0":1,"1":2}],"id":"\\ud800"}]',
    '{"id":"a\\u00e9","score":-1.25e-3,"x":[{"y":"}"}]}\n{ "score" : 12345678901234567890, "label":0 }\n',
    json.dumps({"model_name": "m", "id": "a", "outputs": [TENSOR]}),
    json.dumps({"id": "a", "outputs": [TENSOR | {"data": None}]}) + "12345678",
    json.dumps({"predictions": [[0.1, 0.9], {"score": 1}]}),
    json.dumps({"predictions": [{"labels": ["1", "0"], "scores": [0.9, 0.1]}, [{"label": "no", "score": 0.6}]]}),
    json.dumps({"predictions": [[0.1, 0.9], [0.8, 0.2]], "classes": [1, 0]}),
    json.dumps({"outputs": {"classes": [["1", "0"]], "scores": [[0.9, 0.1]]}}),
    '{"id":"1.0","label":1,"paid_at":"01.03.2026","version":1.10}\n{"id":2,"score":[0.6,0.4],"labels":[1,0]}\n',
    '{"label":1,"timestamp":1772446504000000,"score":{"type":0,"size":2,"indices":[1],"values":[1.0]}}\n',
    json.dumps({"captureData": CAPTURE, "eventMetadata": {"eventId": "a"}}),
    json.dumps({"groundTruthData": {"data": "MQ==", "encoding": "BASE64"}, "eventMetadata": {"eventId": "a"}}),
]


def plain_event(line):
    """The id and score of a line whose meaning is beyond doubt."""
    try:
        event = json.loads(line.decode())
        json.dumps(event, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return None
    if type(event) is not dict or not event.keys() <= {"id", "score", "label", "x"} or len(line) > 200:
        return None
    name, score, label = event.get("id"), event.get("score"), event.get("label")
    sound = (name is None or (type(name) is str and name.isalnum() and name.isascii() and len(name) < 32)) and repr(
        label
    ) in ("None", "0", "1")
    return [name, float(score)] if sound and type(score) in (int, float) and (name or label is not None) else None


def against_json(data, *_):
    lines = data.replace(b"\r", b" ").split(b"\n")
    decoded = posted(b"\n".join([b'{"score":0.5,"label":1}', *lines, b""]))
    found = {line: cells for line, *cells in decoded.column("line", "id", "score")}
    for number, line in enumerate(lines, 2):
        if expected := plain_event(line):
            assert found[number] == expected


def inference(data, mapping, settings):
    query = {"column": "0", "output": "p"} if len(data) % 3 == 0 else {}
    headers = {"Ce-Id": "call", "Ce-Metadata": data[-20:].decode("latin-1")}
    raw = parse_inference(data, headers, query, mapping, settings)
    Decoded([] if raw is None else [raw], settings)


def records(data, mapping, settings):
    values = data.split(b"\n")
    Decoded([parse_records(values, [1.0] * len(values), range(len(values)), mapping, settings)], settings)


if __name__ == "__main__":
    fuzz_events(SEEDS, against_json, inference, records)
