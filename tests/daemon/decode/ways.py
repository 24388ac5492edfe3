"""One table through each way in."""

import io
import json

import pandas
import pyarrow
import pyarrow.parquet
import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.decode import parse_records
from tests.daemon.decode.helpers import DEFAULTS, PLAIN, Decoded, followed, from_file, jsonl, posted, sent

BASE = [(0.9, 1), (0.6, 1), (0.35, 1), (0.7, 0), (0.4, 0), (0.1, 0)]
"""Its AUC is 6/9."""


def as_csv(rows):
    return pandas.DataFrame(rows, dtype=object).to_csv(index=False)


def as_parquet(table, **options):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(table) if isinstance(table, list) else table, file, **options)
    return file.getvalue()


def from_records(rows, mapping=PLAIN, settings=DEFAULTS):
    values = [json.dumps(row).encode() for row in rows]
    return Decoded([parse_records(values, [None] * len(rows), range(len(rows)), mapping, settings)], settings)


def _through(read, encode):
    return lambda rows, mapping=PLAIN, settings=DEFAULTS, **options: read(encode(rows), mapping, settings, **options)


_FORMATS = {"json": lambda rows: jsonl(*rows), "csv": as_csv, "parquet": as_parquet}
FILES = {f"{read.__name__} {name}": _through(read, _FORMATS[name]) for read in (from_file, sent) for name in _FORMATS}
WAYS = FILES | {
    "posted array": _through(posted, json.dumps),
    "posted csv": _through(posted, as_csv),
    "followed csv": _through(lambda data, *rest: followed(data, 7, *rest), as_csv),
    "kafka": from_records,
}
every_way = pytest.mark.parametrize("read", WAYS.values(), ids=WAYS)
every_file = pytest.mark.parametrize("read", FILES.values(), ids=FILES)


def auc(decoded):
    assert not decoded.rejections
    return roc_auc_score([label in ("1", "t") for label in decoded.column("label")], decoded.column("score"))
