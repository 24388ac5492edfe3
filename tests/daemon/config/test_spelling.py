import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aucwatch.config.spelling import ids_are_spelled, spell_id, spell_value

UUID = "f7ae9466-2c20-48f7-9732-3b35156199d0"
BARE = UUID.replace("-", "")
PIECES = [
    *' .,|:"{}-0017aeEZT\u0301\u00a0',
    *('="', "\\x", ".0", "True", "2026-03-01", " 00:00:00", "T10:00:00", UUID, UUID.upper(), BARE, BARE.upper()),
]
texts = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@pytest.mark.parametrize(
    ("right", "others"),
    [
        ("1002", ["1002.0", "1002,00", " 1002 ", '="1002"']),
        ("Zo\u00eb", ["Zoe\u0308"]),
        (UUID, [UUID.upper(), f"{{{UUID.upper()}}}", f"\\x{uuid.UUID(UUID).bytes.hex()}"]),
        (BARE, [BARE.upper()]),
        (f"{UUID}:1", [f"{UUID.upper()}:1"]),
        ("7|2026-03-01", ["7.0|2026-03-01T00:00:00Z", "7|2026-03-01 00:00:00.000000"]),
    ],
)
def test_an_id_has_one_spelling(right, others):
    assert {spell_id(text) for text in [right, *others]} == {right}


@pytest.mark.parametrize("text", ["007", "1.10", "1.0.0", "1,000", "AbC", "DEADBEEF", "v2.0", "1e3", "a b"])
def test_what_may_mean_something_stays(text):
    assert spell_id(text) == spell_value(text) == text


def test_a_value_has_one_spelling():
    assert list(map(spell_value, ["36.0", " 36", "True", "Ko\u0308ln"])) == ["36", "36", "true", "K\u00f6ln"]


@settings(max_examples=1000, derandomize=True)
@given(texts)
def test_spelling_twice_changes_nothing_and_the_quick_look_misses_nothing(text):
    assert spell_id(spell_id(text)) == spell_id(text)
    assert spell_value(spell_value(text)) == spell_value(text)
    assert not ids_are_spelled(f"a\n{text}") or spell_id(text) == text


@pytest.mark.parametrize("text", ["1002", UUID, BARE, "ORD-17", "order-5:0", "a.b@example.com", "7|2026-03-01"])
def test_usual_ids_pass_the_quick_look(text):
    assert ids_are_spelled(f"{text}\n{text}")
