import gzip
import io
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas
import pyarrow
import pyarrow.parquet
import pytest

from aucwatch.config.model import FieldMapping
from aucwatch.decode import Tail, TooLarge, Unreadable, check, gunzip, read_file
from aucwatch.events import Batch
from tests.daemon.decode.helpers import DEFAULTS, PLAIN, Decoded, from_file, jsonl, limited, models, sent
from tests.support.outside import shared_data


class Pipe(io.BytesIO):
    def seekable(self):
        return False

    def seek(self, *_):
        raise io.UnsupportedOperation


def parquet(**columns):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), file)
    return file.getvalue()


def test_real_data_reads_as_pandas_reads_it():
    path = shared_data("census.csv.gz")
    with path.open("rb") as stream:
        parts = [check([raw], DEFAULTS, None).batch for raw in read_file(stream, path.name, PLAIN, DEFAULTS)]
    batch, table = Batch.concat(parts), pandas.read_csv(path, dtype=str)
    assert len(parts) > 5
    assert batch.score.tolist() == list(map(float, table["score"]))
    assert batch.label.cells() == table["label"].tolist()
    assert batch.id.astype(str).tolist() == table["id"].tolist()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("start", "row"), [(b"score,label\n", b"0.123456789,1\n"), (b"[", b'{"score":1,"label":1},')])
def test_a_pipe_is_read_as_it_flows(pack, start, row):
    sizes = [len(raw) for raw in read_file(Pipe(pack(start + row * 100_000)), "-", PLAIN, DEFAULTS)]
    assert sum(sizes) == 100_000
    assert max(sizes) < 80_000


def test_a_truncated_gzip_yields_what_it_can():
    data = gzip.compress(b"score,label\n" + b"".join(b"%d,1\n" % row for row in range(5000)))
    raw_batches = []
    with pytest.raises(Unreadable, match=r"^cut\.gz: .*cut short after line"):
        raw_batches.extend(read_file(io.BytesIO(data[: len(data) // 2]), "cut.gz", PLAIN, DEFAULTS))
    scores = Decoded(raw_batches).column("score")
    assert len(scores) > 2000
    assert scores == list(range(len(scores)))


def test_gunzip():
    assert gunzip(b"plain", 5) == b"plain"
    assert gunzip(gzip.compress(b"ab") + gzip.compress(b"cd"), 4) == b"abcd"
    with pytest.raises(TooLarge, match=r"limits\.body_bytes"):
        gunzip(gzip.compress(bytes(2**20)) * 10_000, 2**20)
    with pytest.raises(Unreadable, match="cut short"):
        gunzip(gzip.compress(b"abcd")[:-3], 100)


def test_a_half_written_line_waits_until_it_is_finished():
    tail = Tail("log", PLAIN, DEFAULTS)
    raw, used = tail.feed(b"score,label\n0.5,1\n0.2")
    assert (len(raw), used) == (1, 18)
    assert Decoded([tail.finish(b"0.25,0")]).column("line", "score") == [(3, 0.25)]
    assert Decoded([tail.feed(b"\n0.75,1\n")[0]]).column("line", "score") == [(4, 0.75)]


@pytest.mark.parametrize("start", [b'{"score":1,"label":1}\n{"x":"', b'[{"x":"', b'score,label\n"'])
def test_an_endless_event_is_rejected_once_and_never_held(start):
    tail = Tail("log", PLAIN, limited(line_bytes=100))
    raw_batches = []
    for data in (start + b"x" * 200, b"x" * 50, b"x" * 5000):
        raw, used = tail.feed(data)
        raw_batches.append(raw)
        assert used == len(data)
    assert "limits.line_bytes" in Decoded(raw_batches).message


def test_a_followed_file_with_other_columns_is_refused_without_waiting_for_its_end():
    with pytest.raises(Unreadable, match="its columns are p, y"):
        Tail("log", PLAIN, DEFAULTS).feed(b"p,y\n0.5,1\n0.2,0\n")


@pytest.mark.parametrize("stream", [io.BytesIO, Pipe])
def test_parquet(stream):
    data = parquet(
        ID=[2**60 + 1, None, 3],
        Score=[Decimal("0.125"), Decimal("0.250"), None],
        outcome=[{"value": True}, {"value": False}, {"value": None}],
        time=pyarrow.array([datetime(2026, 3, 2, 1, tzinfo=UTC), None, None], pyarrow.timestamp("ns", "Asia/Tokyo")),
        day=[date(2026, 3, 2)] * 3,
        model=pyarrow.array(["m"] * 3).dictionary_encode(),
    )
    settings = models(segments=("day",))
    result = Decoded(read_file(stream(data), "-", FieldMapping({"label": "outcome.value"}), settings), settings)
    assert result.column("id", "score", "label", "time", "day", "model") == [
        (str(2**60 + 1), 0.125, "true", 1772413200, "2026-03-02", "m"),
        (None, 0.25, "false", None, "2026-03-02", "m"),
    ]
    assert result.refused == [(3, "incomplete")]


def test_parquet_that_cannot_be_read(monkeypatch):
    data = parquet(p=[0.5], y=[1])
    with pytest.raises(Unreadable, match="its columns are p, y"):
        from_file(data)
    with pytest.raises(Unreadable, match="damaged"):
        from_file(data[:-9])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(Unreadable, match=r"pip install 'aucwatch\[parquet\]'"):
        from_file(data)


@pytest.mark.parametrize(
    "data",
    [
        b"Export\n\nY Pred;Outcome;Country\n0,93;1;DE\n1,234;0;NULL\n",
        b"y_pred,outcome,country\n0.93,1,DE\ncountry,outcome,note,y_pred\n,0,a,1.234\n",
        b'country,y_pred,outcome\n"DE\n",0.93,1\n,1.234,0\n',
        jsonl({"y_pred": 0.93, "Outcome": 1, "country": "DE"}, {"y_pred": 1.234, "Outcome": 0}),
        b'[{"y_pred":0.93,"Outcome":1,"country":"DE"},{"y_pred":1.234,"Outcome":0}]',
        parquet(y_pred=[0.93, 1.234], Outcome=[1, 0], Country=["DE", None]),
    ],
    ids=["csv", "second header", "line break", "lines", "array", "parquet"],
)
def test_whole_events_suit_a_daemon_with_its_own_mapping_and_segments(data):
    result = sent(data, FieldMapping({"score": "y_pred", "label": "Outcome"}), models(segments=("country",)))
    assert result.column("score", "label", "country") == [(0.93, "1", "DE"), (1.234, "0", None)]


def test_mapped_columns_are_tidied_through_send_as_in_a_file():
    data = b'tx,p default,bad,at,note\n17.0,0.5,NA,NaT,\xe9\n"=""007""",NA,1,2026-03-02,"a,""b""\nc"\n'
    mapping = FieldMapping({"id": "tx", "score": "P Default", "label": "bad", "time": "at"})
    for way in (from_file, sent):
        found = way(data, mapping).column("id", "score", "label", "time")
        assert found == [("17", 0.5, None, None), ("007", None, "1", 1772409600)]


@pytest.mark.parametrize("data", [b"id,score,label\na,NaN,1\n", b'{"id":"a","score":NaN,"label":1}\n'])
def test_a_nan_score_is_not_sent_as_a_gap(data):
    assert sent(data).message == "score is NaN"
