import json
import math
import struct
import tracemalloc
import zlib

import numpy as np
import pytest

from aucwatch.pool.sketch.decode import BadSketch, decode
from aucwatch.pool.sketch.format import MAGIC, WORD
from tests.daemon.pool.sketches import MULTICLASS, SOUND, WEIGHTED, columns_, counts, signed, sketch_bytes, tally_of

ONE = counts([0.5], [1], [0])


def test_format_1_as_documented_is_read_for_ever():
    def record(value):
        text = json.dumps(value | {"added_later": [1]}).encode()
        return struct.pack("<I", len(text)) + text

    meaning = {"higher_score": "positive", "weighted": False, "classes": None, "positive_label": ["1"]}
    meaning |= {"negative_label": ["0"], "ignored_label": [], "wait": 60, "release": "on_label", "missing": "drop"}
    model = {"versions": ["7"], "meaning": meaning | {"sample": 1}, "windows": {"1h": {"pairs": None, "seconds": 3600}}}
    model |= {
        "segments": [],
        "threshold": None,
        "max_fpr": 0.1,
        "alert_rate": 0.01,
        "scorecard": None,
        "min_drop": 0.02,
    }
    header = {"daemon": "x", "release": "0.2.0", "accepted": 0, "duplicates": 0, "rejected": 0, "models": {"m": model}}
    header["joins"] = {}
    heading = {"model": "m", "version": "7", "segment": "", "window": "1h", "rows": 2, "width": 2}
    data = b"AUCSKETCH\n\1\0\0\0" + record(header) + record(heading | {"truncated": True, "newest_prediction": None})
    data += struct.pack("<2d2H2HI", -1.5, 0.25, 0, 300, 2, 1, 0)

    columns = decode(data + struct.pack("<I", zlib.crc32(data))).windows["m", "7", "", "1h"].columns
    assert [list(columns.score), list(columns.positive), list(columns.negative)] == [[-1.5, 0.25], [0, 300], [2, 1]]


def test_a_large_window_comes_back_bit_for_bit_at_ten_bytes_a_score():
    rng = np.random.default_rng(0)
    sent = tally_of(rng.normal(size=200_000), rng.random(200_000) < 0.3)
    data = sketch_bytes(sent)
    (contents,) = decode(data).windows.values()
    for column in ("score", "positive", "negative"):
        assert np.array_equal(getattr(contents.columns, column), getattr(sent, column))
    assert len(data) < 2_001_000


@pytest.mark.parametrize("data", SOUND, ids=["binary", "weighted", "multiclass"])
def test_any_cut_or_changed_byte_is_refused(data):
    assert len(decode(data).windows) == 1
    for at in range(len(data)):
        damaged = [data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], signed(data[:-5][:at])]
        for each in damaged:
            with pytest.raises(BadSketch):
                decode(each)


def with_header(text):
    return signed(MAGIC + WORD.pack(1) + WORD.pack(len(text)) + text + WORD.pack(0))


FAULTS = [
    (b"<html>", "not a sketch"),
    (MAGIC + WORD.pack(2) + b"whatever comes", "format 2, .* upgrade the pool"),
    (signed(SOUND[0][:-4] + b"x"), "after its end"),
    (signed(MAGIC + WORD.pack(1) + WORD.pack(2**32 - 1)), "larger than 16 MiB"),
    (with_header(b'{"daemon":"\xff"}'), "malformed header"),
    (with_header(b'{"x":' + b"[" * 100_000), "malformed header"),
    (sketch_bytes(ONE, times=2), "twice"),
    (sketch_bytes(ONE, model="other"), "does not list"),
    (sketch_bytes(ONE, version="other"), "does not list"),
    (sketch_bytes(ONE, window="5"), "does not list"),
    (sketch_bytes(ONE, rows=-1), "malformed heading"),
    (sketch_bytes(ONE, width=8), "malformed heading"),
    (sketch_bytes(ONE, rows=2**32 - 1), "shorter than it says"),
    (sketch_bytes(counts([0.5, 0.4], [1, 1], [0, 0])), "do not ascend"),
    (sketch_bytes(counts([-0.0, 0.0], [1, 1], [0, 0])), "do not ascend"),
    (sketch_bytes(counts([math.nan], [1], [0])), "not finite"),
    (sketch_bytes(counts([0, math.inf], [1, 1], [0, 0])), "not finite"),
    (sketch_bytes(counts([0.5], [0], [0])), "no pair"),
    (sketch_bytes(counts([0.5], [2**32 - 1], [1]), width=4), "more pairs"),
    (sketch_bytes(columns_([0.5], [2], [1]), WEIGHTED), "names no class"),
    (sketch_bytes(columns_([0.5], [1], [0]), WEIGHTED), "out of range"),
    (sketch_bytes(columns_([0.5], [1], [1e31]), WEIGHTED), "out of range"),
    (sketch_bytes(columns_([[1, 2, 3]], [3]), MULTICLASS), "names no class"),
]


@pytest.mark.parametrize(("data", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_a_fault_is_named_and_allocates_nothing_by_its_word(data, message):
    tracemalloc.start()
    try:
        with pytest.raises(BadSketch, match=message):
            decode(data)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
