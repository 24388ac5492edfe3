"""The sketch reader: any bytes give `BadSketch`, or a sketch that can be written again and pools to the right AUC.

Lengths and the checksum are filled in, so that a changed input still reaches the checks behind them.
"""

import math

import atheris
import numpy as np
from msgspec import json
from msgspec.structs import replace

with atheris.instrument_imports(include=["aucwatch.pool"]):
    from aucwatch.pool.fetch import Replica
    from aucwatch.pool.memory import Memory
    from aucwatch.pool.sketch.decode import BadSketch, decode

from aucsketch.figures import Scorecard
from aucwatch.export.exposition import render
from aucwatch.export.view import EVERYTHING
from aucwatch.pool.sketch.encode import encode
from aucwatch.pool.sketch.format import FORMAT, MAGIC, WORD, Joins, ModelReference, ScoreCounts
from tests.daemon.pool.sketches import SOUND, counts, signed, sketch_bytes
from tests.fuzz.harness import fuzz

PEERS = [decode(data) for data in SOUND]
CUT = b"\n--\n"
"""Stands between the header, each heading, and the columns of each."""


def framed(data):
    if data.startswith(MAGIC):
        return signed(data)
    parts = [
        part if number and number % 2 == 0 else WORD.pack(len(part)) + part
        for number, part in enumerate(data.split(CUT))
    ]
    return signed(MAGIC + WORD.pack(FORMAT) + b"".join(parts) + WORD.pack(0))


def seeds():
    wide = sketch_bytes(counts([-1, 0, 1e9], [0, 300, 70_000], [900, 1, 0]), width=4, segment="c=x")
    for data in [*SOUND, wide]:
        yield data[: -WORD.size]
        sketch = decode(data)
        ((model,), (contents,)) = sketch.header.models.values(), sketch.windows.values()
        heading = json.encode(contents.heading)
        columns = data.partition(heading)[2][: -2 * WORD.size]
        references = {contents.heading.segment: ModelReference("stated", 0.9, 0.001, 1000)}
        model = replace(model, references=references, first_scores={"": 1.0}, segments=("c",))
        for each in model, replace(model, scorecard=Scorecard(600, 50, 20)):
            header = json.encode(replace(sketch.header, models={"m": each}, joins=Joins(9, 5, 4, 1)))
            yield CUT.join([header, heading, columns, heading.replace(b"100000", b"24h"), columns])
            yield CUT.join([header, heading, columns])


def brute_auc(parts):
    """None for a multiclass window, or one that lacks a class."""
    rows = []
    for part in parts:
        if isinstance(part, ScoreCounts):
            rows.append([part.score, part.positive, part.negative])
        elif part.score.ndim == 1:
            rows.append([part.score, part.weight * (part.label == 1), part.weight * (part.label == 0)])
        else:
            return None
    score, positive, negative = np.hstack(rows)
    wins = (score[:, None] > score) + 0.5 * (score[:, None] == score)
    return positive @ wins @ negative / (positive.sum() * negative.sum()) if positive.any() and negative.any() else None


def check(data):
    try:
        sketch = decode(framed(data))
    except BadSketch as error:
        assert len(str(error)) < 1000
        return
    again = decode(b"".join(encode(sketch.header, sketch.windows.values())))
    assert again.header == sketch.header
    assert [each.pairs for each in again.windows.values()] == [each.pairs for each in sketch.windows.values()]

    sketches = [sketch, [sketch, *PEERS][len(data) % 4]]
    snapshot = Memory().take(0.0, [Replica(name, name, "up") for name in "ab"], sketches, 2)
    for window in snapshot.windows:
        assert all(map(math.isfinite, window.figures.values()))
        assert 0 <= window.figures.get("auc", 0) <= 1
        left_out = {each.replica for each in window.differences if each.left_out}
        pooled = [
            each
            for name, each in zip("ab", sketches, strict=True)
            if name not in left_out and window.key in each.windows
        ]
        assert len(pooled) == window.replicas
        if (auc := brute_auc(each.windows[window.key].columns for each in pooled)) is not None:
            assert abs(window.figures["auc"] - auc) < 1e-9
    if len(data) % 8 == 0:  # These take longer than all the rest.
        json.encode(snapshot.report(EVERYTHING))
        list(render(snapshot.families()))


if __name__ == "__main__":
    fuzz(check, seeds())
