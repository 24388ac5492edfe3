import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aucwatch.config.model import FieldMapping
from tests.daemon.decode.helpers import followed, from_file, jsonl, limited, models, posted

EVENTS = [{"score": row / 8, "label": row % 2, "note": {"text": '},{"\\ ]', "list": [{}, {}]}} for row in range(5)]
PAIRS = [(row / 8, str(row % 2)) for row in range(5)]
LINES = [json.dumps(event) for event in EVENTS]
FORMS = {
    "lines": "\n".join(LINES) + "\n",
    "no last newline": "\n".join(LINES),
    "crlf and bom": "\ufeff" + "\r\n".join(LINES),
    "cr": "\r".join(LINES),
    "blank lines": "\n \n" + "\n\n".join(LINES) + "\n\n",
    "trailing commas": ",\n".join(LINES),
    "joined files": "\n\ufeff".join(LINES),
    "run together": "".join(LINES),
    "array": json.dumps(EVENTS),
    "pretty array": json.dumps(EVENTS, indent=2),
    "two arrays": json.dumps(EVENTS[:2]) + "\n" + json.dumps(EVENTS[2:]),
    "pretty objects": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(form):
    for result in (posted(FORMS[form]), from_file(FORMS[form]), followed(FORMS[form], 1)):
        assert (result.column("score", "label"), result.rejections) == (PAIRS, [])


@pytest.mark.parametrize("bad", ["oops", '{"score":0.9,', '{"score":"0.9}', "17", "[1, 2]", "null"])
@pytest.mark.parametrize("place", [0, 2, 5])
def test_a_broken_line_costs_only_itself(bad, place):
    result = posted("\n".join([*LINES[:place], bad, *LINES[place:]]))
    assert (result.column("score", "label"), result.refused) == (PAIRS, [(place + 1, "bad_syntax")])


@pytest.mark.parametrize("bad", ["17", '"text, ]"', "[1, [2]]", '{"score": 1,}', "null", '{"score": "1\n}'])
def test_a_broken_element_costs_only_itself(bad):
    text = f"[{','.join([*LINES[:2], bad, *LINES[2:]])}]"
    for result in (posted(text), followed(text, 1)):
        assert (result.column("score", "label"), result.refused) == (PAIRS, [(3, "bad_syntax")])


def test_an_array_that_is_cut_short_keeps_its_whole_elements():
    result = from_file(FORMS["array"][:-20])
    assert result.column("score", "label") == PAIRS[:4]
    assert "cut short" in result.message
    assert "no closing bracket" in from_file(FORMS["array"][:-1]).notices[0]


def test_line_numbers_count_blank_lines():
    assert posted(f"\n{LINES[0]}\n\n\n{LINES[1]}\n").column("line") == [2, 5]


@pytest.mark.parametrize("form", ["{0}\n{1}\n{0}\n", "{0}\r\n{1}\r\n{0}\r\n", "{0}\r{1}\r{0}\r", "[{0},{1},{0}]"])
@pytest.mark.parametrize("over", [0, 1, 500])
def test_the_line_limit(form, over):
    fits = '{"score":1,"label":1,"note":"%s"}'
    text, settings = form.format(fits % "x", fits % ("\\\\" * 10 + "]" * over)), limited(line_bytes=len(fits) + 18)
    for result in (posted(text, settings=settings), followed(text, 1, settings=settings)):
        assert result.column("line") == ([1, 3] if over else [1, 2, 3])
        assert result.refused == ([(2, "line_too_long")] if over else [])
        assert not over or "limits.line_bytes" in result.message


def test_a_body_whose_newlines_curl_stripped_may_be_longer_than_a_line():
    assert len(posted("".join(LINES * 20), settings=limited(line_bytes=200)).events) == 100


@pytest.mark.parametrize("extra", [b"", b"bad\n"])
def test_mapping_reaches_into_objects_and_lists(extra):
    mapping = FieldMapping({"score": "out.probs.1", "label": "outcome.value", "country": "geo.cc"})
    body = jsonl(
        {"out": {"probs": [0.1, 0.9]}, "outcome": {"value": 1}, "geo": {"cc": "DE"}, "label": 0},
        {"out.probs.1": 0.2, "outcome.value": 0, "geo": 5},
    )
    result = posted(body + extra, mapping, models(segments=("country",)))
    assert result.column("score", "label", "country") == [(0.9, "1", "DE"), (0.2, "0", None)]


def test_an_event_without_our_fields_is_told_its_keys():
    assert "its keys are y_pred, y_true" in posted('{"y_pred":0.9,"y_true":1}').message
    assert "its keys are score, y_true" in posted('{"score":0.9,"y_true":1}').message


notes = st.recursive(
    st.text('{}[]",\\\n é', max_size=6) | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "}"]), inner),
    max_leaves=5,
)


@given(st.lists(notes, min_size=1, max_size=8), st.sampled_from([None, 1]), st.integers(20, 3000))
def test_arrays_split_where_the_json_module_splits_them(some_notes, indent, step):
    events = [{"note": note, "score": row, "label": 1} for row, note in enumerate(some_notes * 8)]
    result = followed(json.dumps(events, indent=indent), step)
    assert result.column("line", "score") == [(row + 1, row) for row in range(len(events))]
