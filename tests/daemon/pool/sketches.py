"""Sketches made from arrays, without a daemon."""

import zlib

import numpy as np

from aucsketch.table import ScoreTable
from aucwatch.config.model import ModelSettings
from aucwatch.pool.sketch.encode import encode
from aucwatch.pool.sketch.format import WORD, Contents, Header, Heading, Joins, PairColumns, ScoreCounts
from aucwatch.pool.sketch.offer import described

BINARY = ModelSettings(threshold=0.5)
WEIGHTED = ModelSettings(weighted=True, threshold=0.5)
MULTICLASS = ModelSettings(classes=("a", "b", "c"))


def sketch_bytes(columns, settings=BINARY, times=1, **heading):
    header = Header("one", "1", 0, 0, 0, {"m": described(settings, {""})}, Joins())
    usual = {"model": "m", "version": "", "segment": "", "window": "100000", "rows": len(columns.score), "width": 1}
    heading = Heading(**usual | {"truncated": False, "newest_prediction": 1.0} | heading)
    return b"".join(encode(header, [Contents(heading, columns)] * times))


def counts(score, positive, negative):
    return ScoreCounts(np.array(score, float), np.array(positive), np.array(negative))


def tally_of(score, label):
    table = ScoreTable.from_pairs(score, label)
    return ScoreCounts(table.score, table.positive, table.negative)


def columns_(score, label, weight=None):
    return PairColumns(np.array(score, float), np.array(label), None if weight is None else np.array(weight, float))


def signed(unsigned):
    return unsigned + WORD.pack(zlib.crc32(unsigned))


SOUND = [
    sketch_bytes(counts([0.1, 0.5, 0.9], [0, 2, 3], [4, 1, 0])),
    sketch_bytes(columns_([0.5, 0.1, 0.7, 0.5], [1, 0, 1, 0], [1, 2, 3, 4]), WEIGHTED),
    sketch_bytes(columns_([[0.5, 0.3, 0.2], [0.1, 0.2, 0.7]], [0, 2]), MULTICLASS),
]
