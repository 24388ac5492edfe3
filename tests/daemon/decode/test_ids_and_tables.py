"""Ids, and the ways in which tables are saved."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pandas
import pyarrow
import pytest

from aucwatch.client._encode import plain_id
from aucwatch.config.model import FieldMapping
from aucwatch.decode import Unreadable, parse_records, parse_time
from aucwatch.decode.fields import naming_parameters
from aucwatch.decode.records import TOMBSTONES
from aucwatch.events import outcomes
from tests.daemon.decode.helpers import DEFAULTS, PLAIN, Decoded, followed, from_file, jsonl, models, posted, sent
from tests.daemon.decode.test_model_servers import LOGGER, logged, tensor, v2
from tests.daemon.decode.ways import BASE, FILES, as_parquet, auc, every_file, every_way, from_records

TWO_PARTS = FieldMapping().naming({"id": ["customer", "month"]})
ROWS = FieldMapping({"score": "data.*.score", "id": "data.*.id"})
MADE_UP, OTHER = "0b6f2c1e-5a44-4d0e-9c1a-77e0d2a4b913", "1c7f2c1e-5a44-4d0e-9c1a-77e0d2a4b913"


@every_way
def test_an_id_of_two_columns(read):
    parts = [
        ("a", "bc"),
        ("ab", "c"),
        ("a|", "b"),
        ("a", "|b"),
        ("a\\", "|b"),
        ("a|\\", "b"),
        ("1", "Jan"),
        ("1", None),
    ]
    result = read([{"customer": one, "month": two, "score": 0.5} for one, two in parts], TWO_PARTS)
    assert len(set(result.column("id"))) == 7
    assert result.column("id")[-1] == "1|Jan"
    assert "lacks its part 'month'" in result.message
    assert read([{"customer": 1.0, "month": "Jan", "label": 1}], TWO_PARTS).column("id") == ["1|Jan"]


def test_a_query_can_name_the_id_and_a_reply_keeps_its_own():
    query = FieldMapping(fill=naming_parameters({"id": ["customer", "month"]}))
    assert posted("customer,month,label\n1,Jan,1\n", query).column("id") == ["1|Jan"]
    assert from_records([v2(tensor([0.5], [1]))], TWO_PARTS).column("id") == ["tx"]


@pytest.mark.parametrize("read", [from_records, *(read for name, read in FILES.items() if "csv" not in name)])
def test_several_rows_in_one_record(read):
    record = {"version": "7", "call": "c", "data": [{"id": "a", "score": 0.9}, {"id": "b", "score": 0.1}]}
    assert read([record], ROWS).column("id", "score", "version") == [("a", 0.9, "7"), ("b", 0.1, "7")]
    assert read([record], FieldMapping({"score": "data.*.score", "id": "call"})).column("id") == ["c:0", "c:1"]


def test_lists_side_by_side_within_lists_and_in_a_cell():
    columns = FieldMapping({"score": "scores.*", "id": "ids.*"})
    assert posted('{"ids":[1,2],"scores":[0.9,0.1]}', columns).column("id", "score") == [("1", 0.9), ("2", 0.1)]
    assert "differ in length" in posted('{"ids":[1],"scores":[0.9,0.1]}', columns).message
    assert posted('ids,scores\n"[1,2]","[0.9,0.1]"\n', columns).column("id", "score") == [("1", 0.9), ("2", 0.1)]
    nested = FieldMapping({"score": "calls.*.by.*.p", "version": "calls.*.by.*.v", "id": "calls.*.id"})
    record = {"calls": [{"id": "a", "by": [{"v": 1, "p": 0.1}, {"v": 2, "p": 0.2}]}]}
    assert from_records([record], nested).column("id", "version", "score") == [("a", "1", 0.1), ("a", "2", 0.2)]
    assert "no score" in posted('{"other":1}', ROWS).message


def test_naming_one_row_of_several_warns():
    first = FieldMapping({"score": "data.0.score", "id": "data.0.id"})
    rows = [{"id": "a", "score": 0.9}, {"id": "b", "score": 0.1}]
    assert "data.*.score" in from_records([{"data": rows}], first).notices[0]
    assert not from_records([{"data": rows[:1]}], first).notices


def test_an_id_that_r_shortened():
    assert "does not join 1000" in posted("id,label\n999,0\n1e3,1\n").notices[0]
    assert not posted("id,label\nabc,0\n1e3,1\n").notices
    assert posted('{"id":1e3,"label":1}').column("id") == ["1000"]


@every_file
def test_columns_in_folder_names(read):
    name = "out/Version=2/shop=a%2Fb/day=2026-03-02/model=__HIVE_DEFAULT_PARTITION__/x=1.parquet"
    result = read([{"score": 0.5, "label": 1}], FieldMapping({"time": "day"}), models(segments=("shop",)), name=name)
    assert result.column("model", "version", "shop", "time") == [("default", "2", "a/b", 1772409600)]
    assert read([{"score": 0.5, "label": 1, "version": "own"}], name=name).column("version") == ["own"]
    assert read([{"score": 0.5, "x": 1}] * 2, name="label=1/a").column("score", "label") == [(0.5, "1")] * 2


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize("read", [from_file, sent, lambda text: followed(text, 5)])
def test_a_header_one_cell_short(read, delimiter):
    rows = [f'"{name}" {score} {label} "x"' for name, (score, label) in enumerate(BASE, 1)]
    text = "\n".join(['"score" "label" "note"', *rows, ""]).replace(" ", delimiter)
    assert auc(read(text)) == pytest.approx(6 / 9)
    assert auc(from_file(text * 2)) == pytest.approx(6 / 9)


def test_a_short_header_without_quotes_needs_more_proof():
    result = posted("score,label\n" + "".join(f"{n},{score},{label}\n" for n, (score, label) in enumerate(BASE, 1)))
    assert (auc(result), len(result.notices)) == (pytest.approx(6 / 9), 1)
    for unproven in ("id,score,label\n1,0,9,1\n2,0,1,0\n", "score,label\n0.9,1,x\n0.1,0,y\n"):
        assert len(posted(unproven).rejections) == 2


@pytest.mark.parametrize(
    "text",
    ["2009/08/01", "2009.8.1", "1 Aug 2009", "Aug 1, 2009", "01-AUG-2009", "01AUG2009", "Saturday, August 1st, 2009",
     "2009/08/01 12:00 AM", "2009/08/01 02:00:00+02:00", "Sat, 01 Aug 2009 00:00:00 GMT"],
)  # fmt: skip
def test_a_date_that_has_one_meaning(text):
    assert parse_time(text) == datetime(2009, 8, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "text", ["01/08/2009", "13/08/2009", "2009/13/01", "09/08/01", "1 Aug 09", "Aug 2009", "1 Aug 2009 10:00 EST",
             "31 Feb 2009", "1 Mayhem 2009"],
)  # fmt: skip
def test_a_date_that_has_not(text):
    with pytest.raises(ValueError, match="time"):
        parse_time(text)


@every_way
def test_postgres_booleans(read):
    assert auc(read([{"score": score, "label": "ft"[label]} for score, label in BASE])) == pytest.approx(6 / 9)
    assert [outcomes(DEFAULTS.defaults)[label] for label in "ft"] == [0, 1]
    assert outcomes(models(ignored_label=("t",)).defaults)["t"] == -1


def test_schema_registry_headers_and_tombstones():
    framed = b'\0\0\0\n\x07{"score":0.5,"label":1}'
    for values, notices in (([framed] * 2, []), ([b"", framed, b"", framed], [TOMBSTONES])):
        raw = parse_records(values, [1.0] * len(values), range(len(values)), PLAIN, DEFAULTS)
        assert (Decoded([raw]).column("score"), raw.rejections, raw.notices) == ([0.5, 0.5], [], notices)


def test_parquet_decimals():
    wide = pyarrow.decimal128(38, 9)
    cells = {"id": ["1", "9" * 29], "label": ["0", "1"], "score": ["0.125", "1.234"]}
    table = pyarrow.table({name: pyarrow.array(map(Decimal, texts), wide) for name, texts in cells.items()})
    for read in (from_file, sent):
        assert read(as_parquet(table)).column("id", "label", "score") == [("1", "0", 0.125), ("9" * 29, "1", 1.234)]


def test_parquet_structs_with_maps_and_nanoseconds():
    scores = pyarrow.map_(pyarrow.string(), pyarrow.float64())
    kind = pyarrow.struct({"at": pyarrow.timestamp("ns"), "took": pyarrow.duration("ns"), "by": scores})
    replies = [{"at": 1772409600_000_000_001, "took": 1, "by": [("a", 0.25), ("b", n / 2**16)]} for n in range(40_000)]
    table = pyarrow.table({"reply": pyarrow.array([None, *replies], kind), "label": [1] * 40_001})
    result = from_file(as_parquet(table), FieldMapping({"score": "reply.by.b", "time": "reply.at"}))
    assert result.column("score", "time") == [(n / 2**16, 1772409600) for n in range(40_000)]
    assert result.refused == [(1, "incomplete")]


def test_parquet_int96_times_do_not_wrap_round():
    moments = [datetime(1500, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)]
    data = as_parquet([{"score": 0.5, "label": 1, "time": at} for at in moments], use_deprecated_int96_timestamps=True)
    assert from_file(data).column("time") == [moment.timestamp() for moment in moments]


def test_any_failure_of_pyarrow_makes_just_that_file_unreadable(monkeypatch):
    def fail(*_, **__):
        raise TypeError("odd")

    data = as_parquet([{"score": 0.5, "label": 1}])
    monkeypatch.setattr(pyarrow.parquet.ParquetFile, "iter_batches", fail)
    with pytest.raises(Unreadable, match="odd"):
        from_file(data)


@pytest.mark.parametrize(
    ("in_body", "ce_id", "passed", "chosen", "doubt"),
    [
        (None, "order", None, "order", None),
        (None, MADE_UP, None, MADE_UP, "before KServe 0.16"),
        (MADE_UP, OTHER, "order", "order", None),
        (MADE_UP, "order", None, "order", None),
        (MADE_UP, OTHER, None, MADE_UP, "server makes up"),
        (MADE_UP, MADE_UP, None, MADE_UP, None),
        (None, "order", MADE_UP, "order", None),
        ("order", OTHER, MADE_UP, "order", None),
        (MADE_UP, MADE_UP, OTHER, OTHER, "Envoy"),
    ],
)
def test_the_callers_id_wins_over_those_that_are_made_up(in_body, ce_id, passed, chosen, doubt):
    headers = LOGGER | {"Ce-Id": ce_id, "Ce-Metadata": json.dumps(passed and {"X-Request-Id": [passed]})}
    body = v2(tensor([0.5], [1]), id=in_body)
    result = logged(body, headers)
    assert result.column("id") == [chosen]
    assert [doubt in notice for notice in result.notices] == [True] * bool(doubt)
    assert not logged(body, headers, id_from="Ce-Id").notices


def test_id_from_falls_back_where_an_old_logger_passes_no_header():
    def read(ce_id, metadata):
        headers = LOGGER | {"Ce-Id": ce_id, "Ce-Metadata": metadata}
        return logged(v2(tensor([0.5], [1]), id=OTHER), headers, id_from="X-Order-Id,Ce-Id")

    assert read(MADE_UP, '{"X-Order-Id":["a"]}').column("id") == read("a", "null").column("id") == ["a"]
    assert "before KServe 0.16" in read(MADE_UP, "null").notices[0]


def test_a_call_that_two_components_log_counts_once():
    def read(sender, **query):
        return logged({"predictions": [0.5]}, LOGGER | {"Ce-Component": sender}, **query)

    assert (len(read("predictor").events), len(read("transformer").events)) == (1, 0)
    assert "?component=transformer" in read("transformer").notices[0]
    assert [len(read(name, component="transformer").events) for name in ("predictor", "transformer")] == [0, 1]


def test_a_huge_id_is_not_copied_for_each_element():
    data = jsonl({"id": "x" * 10_000, "p": [0.5] * 50})
    assert {reason for _, reason in posted(data, FieldMapping({"score": "p.*"})).refused} == {"text_too_long"}


@pytest.mark.parametrize(("first", "warns"), [("7", True), ("7af", False)])
def test_a_shortened_number_is_noticed_in_a_part_of_an_id(first, warns):
    mapping = FieldMapping().naming({"id": ["customer", "month"]})
    assert bool(posted(f"customer,month,label\n{first},Feb,0\n15e3,Feb,1\n", mapping).notices) == warns


def test_a_time_as_sas_writes_it():
    assert posted("score,label,time\n1,1,01AUG2009:10:00:00\n").column("time") == [1249120800]


@pytest.mark.parametrize(("clock", "id"), [("00:00:00", "7|2026-01-01"), ("09:30:00", "7|2026-01-01 09:30:00")])
def test_a_timestamp_in_an_id_has_one_spelling(clock, id):
    mapping, text = FieldMapping().naming({"id": ["customer", "month"]}), f"2026-01-01T{clock}Z"
    moment = pandas.Timestamp(text)
    typed = from_file(as_parquet([{"customer": 7, "month": moment, "label": 1}]), mapping)
    written = posted(f"customer,month,label\n7,{text},1\n", mapping)
    assert [*typed.column("id"), *written.column("id"), plain_id((7, moment))] == [id] * 3
