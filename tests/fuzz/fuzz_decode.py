"""Fuzz the decoders: any bytes must give sound events, rejections or a `Failure`, and never another exception.

    pip install atheris
    python -m tests.fuzz.fuzz_decode -max_total_time=60

The first byte of an input picks the decoder and the settings. Keep each finding as a test in tests/daemon/decode.
"""

import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["aucwatch.decode"]):
    from aucwatch.decode import parse_inference, parse_records, read_file, to_lines

from aucwatch.config.model import Bins, Feature, FieldMapping, Limits, ModelSettings, Settings
from aucwatch.errors import Failure
from tests.daemon.decode.helpers import Decoded, followed, from_file, posted

SETUPS = [
    (FieldMapping(), Settings()),
    (
        FieldMapping(),
        Settings(ModelSettings(weighted=True, segments=("c",)), limits=Limits(line_bytes=90, text_bytes=8)),
    ),
    (
        FieldMapping({"score": "p.1"}, "%d/%m/%Y", {"label": "1"}),
        Settings(models={"m": ModelSettings(classes=("0", "1"))}),
    ),
    (
        FieldMapping({"id": "c", "predicted": "weight", "label_time": "time"}, None, {"replace": "1"}, {"id": ("id",)}),
        Settings(
            ModelSettings(
                segments=("c",),
                bins=(Bins("c", (1.0,)),),
                features=(Feature("p"), Feature("c", "category")),
                ignored_score=(0.5,),
            )
        ),
    ),
    (FieldMapping({"score": "p.*", "version": "outputs.*.data.*"}), Settings()),
]
TENSOR = {"name": "p", "datatype": "FP32", "shape": [1, 2], "data": [0.1, 0.9], "parameters": {"binary_data_size": 8}}
CAPTURE = {"endpointInput": {"data": "1\n2"}, "endpointOutput": {"data": "[0.1,0.9]", "encoding": "JSON"}}
SEEDS = [
    '{"score":0.5,"label":1,"id":"a","time":"2026-03-02T10:15:04.5+01:00","weight":2,"c":"x"}\n{"id":1,"label":true}\n',
    '[{"score":NaN,"label":"1","time":1772446504},\n {"model":"m","p":[1,{"0":1,"1":2}],"id":"\\ud800"}]',
    'Title\nid;Score;label;time;weight;c\n="1";0,5;1;02/03/2026;1.234;"a\n""b"\r\n;;\n2.0;5%;NA;2026-03-02;1;x\n',
    '"score" "label" "p"\n"1" 0.5 t "[1,2]"\n',
    "score,label\n0.5,1\n1e-3,0\n",
    json.dumps({"model_name": "m", "id": "a", "outputs": [TENSOR]}),
    json.dumps({"id": "a", "outputs": [TENSOR | {"data": None}]}) + "12345678",
    json.dumps({"predictions": [[0.1, 0.9], {"score": 1}]}),
    json.dumps({"captureData": CAPTURE, "eventMetadata": {"eventId": "a"}}),
    json.dumps({"groundTruthData": {"data": "MQ==", "encoding": "BASE64"}, "eventMetadata": {"eventId": "a"}}),
]


def in_parts(data, mapping, settings):
    followed(data, 1 + len(data) // 7, mapping, settings)


def in_bulk(data, mapping, settings):
    """Long columns take other paths than short ones."""
    first, _, rest = data.partition(b"\n")
    posted(first + b"\n" + rest[:120] * 130, mapping, settings)


def inference(data, mapping, settings):
    query = {"column": "0", "output": "p"} if len(data) % 3 == 0 else {}
    raw = parse_inference(
        data, {"Ce-Id": "call", "Ce-Metadata": data[-20:].decode("latin-1")}, query, mapping, settings
    )
    Decoded([] if raw is None else [raw], settings)


def records(data, mapping, settings):
    values = data.split(b"|")
    Decoded([parse_records(values, [1.0] * len(values), range(len(values)), mapping, settings)], settings)


def upload(data, mapping, settings):
    for raw in read_file(io.BytesIO(data), "input", mapping, settings, whole=True):
        assert all(header or b"\n" not in text for text, header, _ in to_lines(raw))


DECODERS = [posted, from_file, in_parts, in_bulk, inference, records, upload]


def decode(data):
    if data:
        setup, decoder = divmod(data[0], len(DECODERS))
        with contextlib.suppress(Failure):
            DECODERS[decoder](data[1:], *SETUPS[setup % len(SETUPS)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for choice in range(len(DECODERS) * len(SETUPS)):
            for number, seed in enumerate(SEEDS):
                Path(corpus, f"{choice}-{number}").write_bytes(bytes([choice]) + seed.encode())
        atheris.Setup([*sys.argv, corpus], decode)
        atheris.Fuzz()
