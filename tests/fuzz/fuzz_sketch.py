"""Fuzz the sketch reader: any bytes must give `BadSketch`, or a sketch that pools into sound figures.

    pip install atheris
    python -m tests.fuzz.fuzz_sketch -max_total_time=60

Inputs are given a right checksum, so that they reach the checks behind it. Keep each finding as a test in
tests/daemon/pool.
"""

import math
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["aucwatch.pool", "aucsketch.figures", "aucsketch.table"]):
    from aucwatch.pool.merge import merge
    from aucwatch.pool.sketch.decode import BadSketch, decode

from aucwatch.export.exposition import render
from aucwatch.export.metrics import window_metrics
from tests.daemon.pool.sketches import SOUND, signed

PEERS = [decode(data) for data in SOUND]


def read(data):
    try:
        sketch = decode(signed(data))
    except BadSketch:
        return
    for peer in (sketch, PEERS[len(data) % len(PEERS)]):
        windows = merge({"fuzzed": sketch, "peer": peer}, all_replicas=True)
        for window in windows:
            assert all(map(math.isfinite, window.figures.values()))
            assert 0 <= window.figures.get("auc", 0) <= 1
    render(window_metrics(windows, ["auc"]))


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SOUND):
            Path(corpus, str(number)).write_bytes(seed[:-4])
        atheris.Setup([*sys.argv, corpus], read)
        atheris.Fuzz()
