"""The field `replace`, and users' own fields whose names only look special."""

import pytest

from aucwatch.config.model import FieldMapping
from tests.daemon.decode.helpers import models, posted
from tests.daemon.decode.ways import BASE, auc, every_way


@every_way
@pytest.mark.parametrize(("score", "label"), [("score", "Replace"), ("p.*", "label"), ("*", "label")])
def test_a_column_is_read_by_its_own_name(read, score, label):
    found = read([{score: s, label: y} for s, y in BASE], FieldMapping({"score": score, "label": label}))
    assert auc(found) == pytest.approx(6 / 9)


@every_way
def test_a_segment_or_another_name_takes_its_meaning_away(read):
    rows = [{"score": score, "label": label, "Replace": 1} for score, label in BASE]
    assert auc(read(rows, settings=models(segments=("Replace",)))) == pytest.approx(6 / 9)
    assert auc(read(rows, FieldMapping({"replace": "other"}))) == pytest.approx(6 / 9)


@every_way
def test_a_null_label_within_a_column_is_taken_back(read):
    found = read([{"id": "a", "outcome": '{"y": null}', "replace": True}], FieldMapping({"label": "outcome.y"}))
    assert found.column("id", "label", "replace") == [("a", None, True)]


@every_way
def test_a_scored_row_that_takes_nothing_back_says_so(read):
    assert "leave the score out" in read([{"id": "a", "score": 0.9, "label": None, "replace": True}]).notices[0]


def test_a_correction_with_a_label_time_still_needs_an_id():
    mapping = FieldMapping({"label_time": "known"}, fill={"replace": "true"})
    assert "needs an id" in posted("score,label,known\n0.9,1,2026-01-05\n", mapping).message
