"""What the CSV and JSON harnesses share: any bytes give sound events, rejections or a `Failure`, and nothing else.

The first byte of an input picks the way in and the settings. `Decoded` holds each batch to its promises.
"""

import contextlib
import io

import atheris

with atheris.instrument_imports(include=["aucwatch.decode"]):
    from aucwatch.decode import read_file, to_lines

from aucwatch.config.model import Bins, Feature, FieldMapping, Limits, ModelSettings, Settings
from aucwatch.errors import Failure
from tests.daemon.decode.helpers import followed, from_file, posted
from tests.fuzz.harness import fuzz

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


def in_parts(data, mapping, settings):
    followed(data, 1 + len(data) // 3, mapping, settings)


def in_bulk(data, mapping, settings):
    """Long columns take other paths than short ones. They are slow, so only some inputs are made long."""
    first, _, rest = data.partition(b"\n")
    posted(first + b"\n" + rest[:120] * (2 if len(data) % 4 else 130), mapping, settings)


def upload(data, mapping, settings):
    for raw in read_file(io.BytesIO(data), "input", mapping, settings, whole=True):
        assert all(header or b"\n" not in text for text, header, _ in to_lines(raw))


def fuzz_events(seeds, *own_ways):
    ways = [*own_ways, posted, from_file, in_parts, in_bulk, upload]

    def check(data):
        if data:
            setup, way = divmod(data[0], len(ways))
            with contextlib.suppress(Failure):
                ways[way](data[1:], *SETUPS[setup % len(SETUPS)])

    fuzz(check, [bytes([choice]) + seed.encode() for choice in range(len(ways) * len(SETUPS)) for seed in seeds])
