"""Ids, values, scores and times in the spellings of common tools, through each way in."""

import json
import re
import uuid
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pandas
import pyarrow
import pytest

from aucwatch.config.model import Feature, FieldMapping
from aucwatch.decode import parse_records
from aucwatch.decode.frames import read_frame
from aucwatch.decode.unmatched import why_unmatched
from tests.daemon.decode.helpers import DEFAULTS, PLAIN, Decoded, followed, from_file, jsonl, models, posted, sent
from tests.daemon.decode.test_model_servers import THREE_CLASSES, capture, logged, tensor, v2
from tests.daemon.decode.ways import WAYS, as_parquet, every_way

UUID = uuid.UUID("f7ae9466-2c20-48f7-9732-3b35156199d0")
MOMENT = datetime(2026, 3, 1, 14, 5, tzinfo=UTC).timestamp()
BERLIN = FieldMapping(timezone="Europe/Berlin")
TYPED = {
    "file": lambda table, *rest: from_file(as_parquet(table), *rest),
    "sent": lambda table, *rest: sent(as_parquet(table), *rest),
    "arrow": lambda table, mapping=PLAIN, settings=DEFAULTS: Decoded(read_frame(table, mapping, settings), settings),
    "pandas": lambda table, *rest: TYPED["arrow"](table.to_pandas(), *rest),
}
every_typed = pytest.mark.parametrize("read", TYPED.values(), ids=TYPED)


def labels_of(ids, kind):
    return pyarrow.table({"id": pyarrow.array(ids, kind), "label": [1] * len(ids)})


@every_way
def test_an_id_is_spelled_alike(read):
    ids = {"1002.0": "1002", "Zoe\u0308": "Zo\u00eb", str(UUID).upper(): str(UUID), " a ": "a", "007": "007"}
    assert read([{"id": each, "label": 1} for each in ids]).column("id") == list(ids.values())


@every_way
@pytest.mark.parametrize("rounded", ["9007199254740992.0", "9.007199254741E15", "1e+16", 2.0**53])
def test_an_id_that_a_float_cannot_hold_is_refused(read, rounded):
    assert "may have lost digits" in read([{"id": rounded, "label": 1}]).message


@every_typed
def test_so_is_one_past_a_narrow_floats_reach_but_not_a_feature_or_a_score(read):
    result = read(labels_of([2**24 - 1.0, 2.0**24, 3e7], pyarrow.float32()))
    assert (result.column("id"), len(result.rejections)) == (["16777215"], 2)
    large = pyarrow.array([1.5, 3e7], pyarrow.float32())
    batch = read(
        pyarrow.table({"score": large, "label": [0, 1], "x": large}), PLAIN, models(features=(Feature("x"),))
    ).batch
    assert batch.score.tolist() == batch.features["x"].numbers.tolist() == [1.5, 3e7]


@every_typed
@pytest.mark.parametrize(
    ("ids", "kind", "right"),
    [
        ([UUID.bytes], pyarrow.binary(16), [str(UUID)]),
        ([UUID.bytes], pyarrow.binary(), [str(UUID)]),
        ([b"\xff\x01", b"ab", b"\0\0"], pyarrow.binary(), ["ff01", "6162", "0000"]),
        ([b"customer-0000001"], pyarrow.binary(), ["customer-0000001"]),
    ],
)
def test_binary_ids(read, ids, kind, right):
    assert read(labels_of(ids, kind)).column("id") == right


@every_way
@pytest.mark.parametrize(
    ("cells", "right"),
    [(["36", "36.0", " 36 "], "36"), ([36, 36.0], "36"), (["K\u00f6ln", "Ko\u0308ln"], "K\u00f6ln"), ([True], "true")],
)
def test_versions_segments_tags_and_groups_are_spelled_alike(read, cells, right):
    rows = [{"score": 0.5, "label": 1} | dict.fromkeys(["version", "term", "shop", "user"], cell) for cell in cells]
    result = read(rows, PLAIN, models(segments=("term",), tags=("shop", "term"), group="user"))
    assert set(result.column("version", "term", "shop", "user")) == {(right,) * 4}


@pytest.mark.parametrize("read", [from_file, posted, sent, lambda text, mapping: followed(text, 9, mapping)])
@pytest.mark.parametrize("form", ["{}\n{}\n", "[{},\n{}]"])
@pytest.mark.parametrize(("event", "path"), [('"version": %s', "version"), ('"m":{"v":%s}', "m.v")])
def test_the_json_versions_1_1_and_1_10_are_two(read, form, event, path):
    lines = [f'{{"score":0.10,"label":1,{event % version}}}' for version in ("1.1", "1.10")]
    mapping = FieldMapping({"version": path})
    assert read(form.format(*lines), mapping).column("version") == ["1.1", "1.10"]
    assert posted(lines[1], mapping).column("version") == ["1.10"]
    records = parse_records([line.encode() for line in lines], [None] * 2, [0, 1], mapping, DEFAULTS)
    assert Decoded([records]).column("version") == ["1.1", "1.10"]


def dense(*values):
    return {"type": 1, "size": None, "indices": None, "values": list(values)}


SORTED = [{"labels": ["yes", "no"], "scores": [0.75, 0.25]}, {"labels": ["no", "yes"], "scores": [0.625, 0.375]}]
ENTRIES = [[{"label": name, "score": p} for name, p in zip(*row.values(), strict=True)] for row in SORTED]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("rows", "path"),
    [
        (SORTED, "scores"),
        ([{"reply": row} for row in SORTED], "reply.scores"),
        ([{"reply": row} for row in SORTED], "reply"),
        ([{"score": row} for row in ENTRIES], "score"),
        ([{"score": {"no": 1 - p, "yes": p}} for p in (0.75, 0.375)], "score"),
        ([{"score": [0.75]}, {"score": [0.375]}], "score"),
        ([{"p": dense(0.25, 0.75)}, {"p": dense(0.625, 0.375)}], "p"),
        ([{"p": dense(0.25, 0.75)}, {"p": {"type": 0, "size": 2, "indices": [1], "values": [0.375]}}], "p.1"),
    ],
)
def test_the_positive_class_is_found_in_events(way, rows, path):
    if "csv" in way:
        rows = [{key: json.dumps(cell) for key, cell in row.items()} for row in rows]
    assert WAYS[way]([row | {"label": 1} for row in rows], FieldMapping({"score": path})).column("score") == [
        0.75,
        0.375,
    ]


@pytest.mark.parametrize(
    "body",
    [
        {"predictions": SORTED},
        {"predictions": ENTRIES},
        {"predictions": [row[:1] for row in ENTRIES]},
        {
            "predictions": [
                {"displayNames": row["labels"], "confidences": row["scores"], "ids": [7, 8]} for row in SORTED
            ]
        },
        {"predictions": [{"label": ["__label__1"], "prob": [0.75]}, {"label": ["__label__0"], "prob": [0.625]}]},
        {"predictions": [{"yes": 0.75, "no": 0.25}, {"no": 0.625, "yes": 0.375}]},
        {"predictions": [row["scores"] for row in SORTED], "labels": [row["labels"] for row in SORTED]},
        {"predictions": [[0.75, 0.25], [0.375, 0.625]], "classes": ["yes", "no"]},
        {"predictions": [[0.25, 0.75], [0.625, 0.375]], "classes": [1, 0]},
        {"results": [list(zip(*row.values(), strict=True)) for row in SORTED]},
        {"outputs": [[0.25, 0.75], [0.625, 0.375]]},
        {"outputs": [0.75, 0.375]},
        {"outputs": {"classes": [row["labels"] for row in SORTED], "scores": [row["scores"] for row in SORTED]}},
        v2(tensor([0.75, 0.25, 0.625, 0.375], [2, 2]), tensor(["yes", "no", "no", "yes"], [2, 2], "labels", "BYTES")),
    ],
)
def test_and_in_replies(body):
    result = logged(body)
    assert (result.column("score"), result.notices) == ([0.75, 0.375], [])
    if "model_name" not in body:
        assert from_file(jsonl(capture(json.dumps(body), request="1,2\n3,4"))).column("score") == [0.75, 0.375]


def test_named_scores_of_several_classes_and_named_logits():
    row = {"labels": ["c", "a", "b"], "scores": [0.5, 0.3, 0.2]}
    assert logged({"predictions": [row]}, settings=THREE_CLASSES).column("class_scores") == [[0.3, 0.2, 0.5]]
    assert "none of them is a positive_label" in logged({"predictions": [row]}).message
    logits = {"predictions": [{"labels": ["no", "yes"], "scores": [2.0, -1.0]}]}
    assert "?column=POSITIVE-NEGATIVE" in logged(logits).message
    assert logged(logits, column="yes-no").column("score") == [-3]


def test_a_position_among_classes_that_change_places_gets_a_warning():
    (notice,) = from_file(jsonl(*(row | {"label": 1} for row in SORTED)), FieldMapping({"score": "scores.1"})).notices
    assert "Leave the position out" in notice


@pytest.mark.parametrize("cells", [[[0.25, 0.75]], [[[0.25, 0.75]]], [{"model": "a", "probability": 0.75}]])
def test_following_a_suggested_path_gives_the_score(cells):
    data = jsonl(*({"out": cell, "label": 1} for cell in cells))
    path = re.search(r"--score (\S+)", from_file(data, FieldMapping({"score": "out"})).message)[1]
    assert from_file(data, FieldMapping({"score": path})).column("score") == [0.75]


def test_no_position_is_suggested_in_lists_that_are_sorted():
    rejections = from_file(jsonl(*[{"score": [0.75, 0.25], "label": 1}] * 10)).rejections
    assert "sorted by score" in rejections[0].message
    assert "score.1" not in rejections[0].message


@pytest.mark.parametrize(
    "pattern",
    ["%d.%m.%Y", "%d.%m.%y %H:%M", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "%d-%b-%y", "%Y%m%d", "%Y%m%d%H%M%S"],
)
def test_following_a_suggested_time_format_gives_the_time(pattern):
    moments = [datetime(2026, 3, day, 14 * ("%M" in pattern), tzinfo=UTC) for day in (1, 13)]
    data = "score,label,time\n" + "".join(f"0.5,1,{moment:{pattern}}\n" for moment in moments)
    (suggested,) = re.findall(r'"(%.*?)"', from_file(data).rejections[0].message)
    assert from_file(data, FieldMapping(time_format=suggested)).column("time") == [each.timestamp() for each in moments]


@every_way
def test_only_times_that_name_no_zone_are_local(read):
    local = ["2026-03-01 15:05", "2026-03-01T15:05:00.000", "1 March 2026 15:05"]
    named = ["2026-03-01T14:05Z", "2026-03-01 14:05 GMT", "2026-03-01 09:05:00-05:00", str(int(MOMENT * 1e6))]
    times = [*local, *named, "2026-07-01"]
    july = datetime(2026, 7, 1, tzinfo=ZoneInfo("Europe/Berlin")).timestamp()
    assert read([{"score": 1, "label": 1, "time": each} for each in times], BERLIN).column("time") == [MOMENT] * 7 + [
        july
    ]


@every_typed
@pytest.mark.parametrize(("zone", "shift"), [(None, -3600), ("UTC", 0), ("Asia/Tokyo", 0)])
def test_and_so_with_typed_times(read, zone, shift):
    table = pyarrow.table(
        {"score": [1], "label": [1], "time": pyarrow.array([int(MOMENT)], pyarrow.timestamp("s", zone))}
    )
    assert read(table, BERLIN).column("time") == [MOMENT + shift]
    assert from_file(as_parquet(table, use_deprecated_int96_timestamps=True), BERLIN).column("time") == [MOMENT]


@every_way
def test_a_timestamp_is_the_time_where_it_reads_as_a_past_one(read):
    stamps = ["2026-03-01T14:05:00Z", str(int(MOMENT * 1000)), "17", "soon", "2200-01-01"]
    rows = [{"score": 1, "label": 1, "timestamp": each} for each in stamps]
    assert read(rows).column("time") == [MOMENT, MOMENT, None, None, None]
    assert read([rows[0] | {"time": "2020-01-01"}]).column("time") == [1577836800]
    assert read(rows[:1], FieldMapping({"time": "at"})).column("time") == [None]


LABELS = [
    {"id": "a", "label": 0, "account": 1772000000, "born": None, "chargeback_at": None},
    {"id": "b", "label": 1, "account": 1772000001, "born": None, "chargeback_at": "2026-03-01T14:05:00Z"},
]
SCORED_AT = FieldMapping({"time": "scored_at"})


@every_way
def test_labels_whose_times_are_not_read_name_their_column(read):
    assert "--label-time chargeback_at" in read(LABELS, SCORED_AT).rejections[-1].message
    assert "--label-time chargeback_at" in read(LABELS).notices[0]
    followed_advice = read(LABELS, FieldMapping({"time": "scored_at", "label_time": "chargeback_at"}))
    assert (followed_advice.column("time"), followed_advice.notices) == ([None, MOMENT], [])
    assert read(LABELS[:1], SCORED_AT).column("id") == ["a"]


def test_a_daemon_keeps_such_labels_among_scores_and_warns():
    scores = [{"id": "b", "score": 0.5, "scored_at": "2026-02-01", "opened": "2020-01-01"}]
    result = posted(jsonl(*scores, *LABELS), SCORED_AT, now=MOMENT)
    assert result.column("id") == ["b", "a", "b"]
    assert ["chargeback_at" in notice for notice in result.notices] == [True]


def test_a_typed_column_of_times_is_found_under_any_name():
    frame = pandas.DataFrame({"id": ["a"], "label": [1], "reported": pandas.to_datetime(["2026-03-01"])})
    assert "--label-time reported" in Decoded(read_frame(frame, SCORED_AT, DEFAULTS)).message
    assert "--label-time reported" in from_file(frame.to_parquet(), SCORED_AT).message


@pytest.mark.parametrize(
    ("labels", "predictions", "words"),
    [
        (["40", "290"], ["00540", "09790", "12000"], "labels' ids seem to have lost their leading zeros"),
        (["007", "x"], ["7", "1234"], "predictions' ids seem to have lost their leading zeros"),
        (["1.2345678E7"], ["12345679"], "floating-point"),
        ([UUID.hex], [str(uuid.UUID(int=1))], "bare hex"),
        ([str(uuid.UUID(bytes=UUID.bytes_le))], [str(UUID)], "Microsoft"),
        (["ord-1"], ["ORD-1"], "letter case"),
        (["40", "290"], ["10540", "19790"], None),
        (["00040", "12000"], ["00540", "09790"], None),
        (["12001"], ["00540", "12000"], None),
        (["a"], ["a"], None),
        ([], ["007"], None),
    ],
)
def test_why_ids_do_not_join(labels, predictions, words):
    cause = why_unmatched(labels, predictions)
    assert words in cause if words else cause is None


def test_a_path_starts_at_a_column_in_any_letter_case():
    data = 'Score,Label\n"[0.25,0.75]",1\n'
    assert "--score score.1" in from_file(data).message
    assert from_file(data, FieldMapping({"score": "score.1"})).column("score") == [0.75]
