import math

import pytest

from aucwatch.config.model import FieldMapping, ModelSettings, Settings
from aucwatch.decode import check, parse_body
from tests.daemon.decode.helpers import DEFAULTS, PLAIN, Decoded, jsonl, limited, models, posted

GOOD = b'{"score":0.5,"label":1,"id":"a","model":"m","time":"2026-03-02T10:15:04Z"}\n'


def test_the_three_kinds_of_event():
    body = jsonl({"score": 0.9, "label": 1}, {"score": 2, "id": 17, "version": 7}, {"label": False, "id": "17"})
    assert posted(body).events == [
        {"line": 1, "model": "default", "version": "", "score": 0.9, "label": "1"},
        {"line": 2, "model": "default", "version": "7", "score": 2.0, "id": "17"},
        {"line": 3, "label": "false", "id": "17"},
    ]


@pytest.mark.parametrize("neighbours", [1, 300])
@pytest.mark.parametrize(
    ("fields", "reason", "words"),
    [
        (b'"score":NaN', "bad_score", "score is NaN"),
        (b'"score":"nan"', "bad_score", "score is NaN"),
        (b'"score":-Infinity', "bad_score", "infinite"),
        (b'"score":1e999', "bad_score", "too large"),
        (b'"score":' + b"9" * 400, "bad_score", "too large"),
        (b'"score":' + b"9" * 5000, "bad_score", "too large"),
        (b'"score":true', "bad_score", "not a number"),
        (b'"score":"1_0"', "bad_score", "not a number"),
        (b'"score":"1,234"', "bad_score", "ambiguous"),
        (b'"score":[0.1,0.9]', "bad_score", "classes"),
        (b'"label":2', "bad_label", "positive_label"),
        (b'"label":"fraud"', "bad_label", "positive_label"),
        (b'"label":[1]', "bad_label", "a list"),
        (b'"time":"02/03/2024"', "bad_time", "ISO"),
        (b'"time":"13/03/2024"', "bad_time", "time_format"),
        (b'"time":"2026-02-30T10:15:04Z"', "bad_time", "does not exist"),
        (b'"time":46083', "bad_time", "time_format"),
        (b'"time":true', "bad_time", "not a date"),
        (b'"time":"2036-03-02T10:15:04Z"', "future_time", "limits.future"),
        (b'"id":1.5', "bad_text", "exact integer"),
        (b'"id":true', "bad_text", "exact integer"),
        (b'"id":"1.23457E+15"', "bad_text", "spreadsheet"),
        (b'"id":"\\ud800"', "bad_text", "UTF-8"),
        (b'"id":"a\\u0000"', "bad_text", "control character"),
        (b'"model":"caf\xe9"', "bad_text", "UTF-8"),
        (b'"model":{}', "bad_text", "an object"),
        (b'"id":"' + "é".encode() * 129 + b'"', "text_too_long", "limits.text_bytes"),
        (b'"version":"' + b"v" * 257 + b'"', "text_too_long", "limits.text_bytes"),
        (b'"label":""', "incomplete", "no label"),
        (b'"x":' + b"[" * 500_000 + b"]" * 500_000, "bad_syntax", "nested too deeply"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_event_is_rejected_alone(fields, reason, words, neighbours):
    result = posted(GOOD * neighbours + b'{"score":0.1,"label":0,%b}\n' % fields + GOOD * neighbours, now=1.8e9)
    assert result.refused == [(neighbours + 1, reason)]
    assert words in result.message
    assert result.column("score", "id", "time") == [(0.5, "a", 1772446504)] * 2 * neighbours


@pytest.mark.parametrize("junk", [b'"caf\xe9"', b"NaN", b'"\\ud800"', b"1e999", b"9" * 5000], ids=range(5))
def test_junk_in_an_ignored_field_is_ignored(junk):
    assert posted(b'{"score":1,"label":1,"note":%b}\nbad\n' % junk).refused == [(2, "bad_syntax")]


def test_scores_keep_every_bit_and_lose_the_sign_of_zero():
    scores = [2e-12, 1e-12, 60.0, 0.1 + 0.2, 5e-324, -0.0] * 50
    found = posted(jsonl(*({"score": score, "label": 1} for score in scores))).column("score")
    assert found == scores
    assert math.copysign(1, found[5]) == 1


@pytest.mark.parametrize("times", [1, 100])
def test_true_and_one_are_different_spellings(times):
    settings = models(positive_label=("1",), negative_label=("true",))
    for labels in ([1, True], [True, 1.0, 1]):
        result = posted(jsonl(*({"score": 1, "label": label} for label in labels * times)), settings=settings)
        assert result.column("label") == ["true" if label is True else "1" for label in labels * times]


def test_each_model_reads_its_own_spellings():
    settings = Settings(models={"fraud": ModelSettings(positive_label=("fraud",), negative_label=("legit",))})
    body = jsonl(
        {"model": "fraud", "score": 1, "label": " FRAUD"},
        {"model": "fraud", "score": 1, "label": 1},
        {"score": 1, "label": "fraud"},
        {"id": 1, "label": "legit"},
        {"id": 1, "label": "other"},
    )
    result = posted(body, settings=settings)
    assert result.column("line", "label") == [(1, "fraud"), (4, "legit")]
    assert result.refused == [(2, "bad_label"), (3, "bad_label"), (5, "bad_label")]


def test_fill_goes_to_gaps_and_a_filled_label_never_to_a_score():
    mapping = FieldMapping(fill={"label": "1", "model": "fraud", "country": "DE"})
    body = jsonl({"id": 1}, {"id": 2, "score": 0.5, "country": "FR"}, {"id": 3, "label": 0, "model": "churn"})
    assert posted(body, mapping, models(segments=("country",))).column("label", "model", "country") == [
        ("1", "fraud", "DE"),
        (None, "fraud", "FR"),
        ("0", "churn", "DE"),
    ]


def test_weights_are_read_only_where_asked_for():
    settings = Settings(models={"w": ModelSettings(weighted=True)})
    weights = [("w", 2.5), ("w", None), ("w", 0), ("w", 1e31), ("other", "junk")]
    body = jsonl(*({"score": 1, "label": 1, "model": model, "weight": weight} for model, weight in weights))
    result = posted(body, settings=settings)
    assert result.column("weight") == [2.5, None, None]
    assert result.refused == [(3, "bad_weight"), (4, "bad_weight")]
    assert ["weighted: true" in notice for notice in result.notices] == [True]


def test_a_bad_segment_value_matters_only_to_a_model_with_that_segment():
    settings = Settings(models={"a": ModelSettings(segments=("country",))})
    body = jsonl(*({"score": 1, "label": 1, "model": model, "country": "x" * 300} for model in "ab"))
    assert posted(body, settings=settings).refused == [(1, "text_too_long")]


def test_multiclass_scores_follow_the_order_of_classes():
    scores = [[0.7, 0.2, 0.1], {"bird": 0.1, "cat": 0.7, "Dog": 0.2}, "[0.7, 0.2, 0.1]", [1, 2], 0.5, [1, 2, None]]
    body = jsonl(*({"score": score, "label": "CAT"} for score in scores))
    result = posted(body, settings=models(classes=("Cat", "dog", "bird")))
    assert result.column("class_scores", "score", "label") == [([0.7, 0.2, 0.1], 0, "cat")] * 3
    assert result.refused == [(line, "bad_score") for line in (4, 5, 6)]


def test_limits_allow_exactly_their_value():
    event = {"score": 1, "id": "é" * 4, "model": "12345678", "time": 1_700_000_060}
    assert not posted(jsonl(event) * 3, settings=limited(text_bytes=8, future=60), now=1.7e9).rejections
    assert posted(jsonl(event), settings=limited(future=59), now=1.7e9).refused == [(1, "future_time")]
    assert not posted(jsonl(event), settings=limited(future=0), now=None).rejections


def test_drafts_checked_together_keep_their_own_reading():
    raw_batches = [
        parse_body(b'{"score":1,"label":1,"time":"02/03/2026"}', "", FieldMapping(time_format="%d/%m/%Y"), DEFAULTS),
        parse_body(b"", "", PLAIN, DEFAULTS),
        parse_body(b'{"score":1,"label":2}\n{bad\n{"id":5}\n', "", FieldMapping(fill={"label": "0"}), DEFAULTS),
        parse_body(b'{"score":1,"label":1,"time":"02/03/2026"}', "", FieldMapping(time_format="%m/%d/%Y"), DEFAULTS),
    ]
    checked = check(raw_batches, DEFAULTS, None)
    assert checked.sizes == [1, 0, 1, 1]
    assert [[rejection.line for rejection in part] for part in checked.rejections] == [[], [], [1, 2], []]
    # Checking again gives the same, so a refused write can be retried.
    assert Decoded(raw_batches).column("time", "label") == [(1772409600, "1"), (None, "0"), (1770076800, "1")]


def test_nothing_to_check():
    assert len(check([], DEFAULTS, None).batch) == 0


def test_rejected_texts_do_not_stay_in_the_batch():
    raw = parse_body(GOOD + jsonl({"score": 1, "label": "junk", "model": "ghost"}), "", PLAIN, DEFAULTS)
    batch = check([raw], DEFAULTS, None).batch
    assert (batch.model.values, batch.label.values) == (["m"], ["1"])


@pytest.mark.parametrize(
    ("line", "reason"), [(b"x\n", "bad_syntax"), (b"{}\n", "incomplete"), (b'{"score":1,"label":2}\n', "bad_label")]
)
def test_a_flood_of_bad_lines_is_counted_in_full_and_explained_in_part(line, reason):
    result = posted(GOOD + line * 15_000 + GOOD)
    assert result.column("line") == [1, 15_002]
    assert [rejection.reason for rejection in result.rejections] == [reason] * 15_000
    assert len(set(map(id, result.rejections))) == 10_001
