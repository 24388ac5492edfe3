"""The compiled loops give what the plain ones give."""

import math
import random
from datetime import date, timedelta

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aucwatch.decode import parse_time
from aucwatch.decode.loops import _Plain
from aucwatch.events import padded, split_lines

compiled = pytest.importorskip("aucwatch.decode._loops", reason="needs the compiled loops, and so a C compiler")

Row = msgspec.defstruct("Row", ["a", "b", "c"], gc=False)
cells = st.none() | st.sampled_from([1, 1.0, True, "", "1", "ab", "ac", "é", "è", "a\0b", "a\0c", [1]])


@given(st.lists(st.tuples(cells, cells, st.none())))
def test_transpose(rows):
    structs = msgspec.json.decode(msgspec.json.encode([Row(*row) for row in rows]), type=list[Row])
    assert repr(compiled.transpose(structs)) == repr(_Plain.transpose(structs))


@given(st.lists(st.sampled_from([b"\n", b"\r", b"\0", b"text"])).map(b"".join))
def test_count_lines(text):
    assert compiled.count_lines(text) == _Plain.count_lines(text)


@given(st.lists(cells | st.floats() | st.sampled_from([-1, 2**70, 10**400])))
def test_numbers_in(column):
    (ours, *counts), (plain, *plain_counts) = compiled.numbers_in(column), _Plain.numbers_in(column)
    assert (repr(ours.tolist()), counts) == (repr(plain.tolist()), plain_counts)


@given(st.lists(cells | st.text("-.0159e é", max_size=5) | st.from_regex(r"-?[0-9]{0,9}\.?[0-9]{0,9}", fullmatch=True)))
def test_plain_decimals(column):
    assert repr(compiled.plain_decimals(column)) == repr(_Plain.plain_decimals(column))


@given(st.lists(cells.filter(lambda cell: cell != [1])))
def test_encode(column):
    assert repr(compiled.encode(column)) == repr(_Plain.encode(column))


@given(st.lists(st.from_regex(r"[-0]?[0-9]{7,21}(\.[0-9]{0,12})?(e1|E1| )?", fullmatch=True)))
def test_a_unix_number_is_read_as_float_reads_it_or_not_at_all(texts):
    assert compiled.unix_numbers(["1760000000.25", 7, "1760000000123"]).tolist() == [1760000000.25, 7, 1760000000123]
    for text, number in zip(texts, compiled.unix_numbers(texts).tolist(), strict=True):
        assert math.isnan(number) or (number == float(text) and text.replace(".", "").isdecimal())


@given(st.lists(st.floats()) | st.lists(st.integers(-(2**63), 2**63 - 1)))
def test_wrapped_numbers(numbers):
    column = compiled.wrap_numbers(np.array(numbers))
    assert repr(list(column)) == repr(numbers) == repr(_Plain.wrap_numbers(np.array(numbers)))
    assert compiled.utf8_lines(column) in (None, "".join(f"{each}\n" for each in numbers).encode())


@given(st.lists(st.text("a1é語 ")))
def test_texts_from_their_bytes_to_lines_and_words(texts):
    words = [text.encode() for text in texts]
    data, edges = b"".join(words), np.cumsum([0, *map(len, words)])
    assert list(column := compiled.wrap_texts(data, edges)) == texts == _Plain.wrap_texts(data, edges)
    assert (lines := compiled.utf8_lines(column)) == b"".join(word + b"\n" for word in words)
    assert repr(split_lines(lines, edges[1:] + np.arange(len(words)))) == repr(padded(words))
    with pytest.raises(ValueError, match="out of range"):
        compiled.wrap_texts(data, np.append(edges, len(data) + 1))


def test_every_day_of_three_centuries():
    days = [str(date(1900, 1, 1) + timedelta(n)) for n in range((date(2200, 1, 1) - date(1900, 1, 1)).days)]
    assert compiled.iso_times(days).tolist() == [parse_time(days[0]) + 86400 * n for n in range(len(days))]


def test_a_time_is_read_as_parse_time_reads_it_or_not_at_all():
    rng, read = random.Random(0), 0
    sound = ["2024-02-29T23:59:59.1234567+01:30", "2100-02-28 00:00:00 UTC", "1999-12-31T10:15-0800", "2000-02-29"]
    for _ in range(30_000):
        text = list(rng.choice(sound))
        for _ in range(rng.randrange(3)):
            text[rng.randrange(len(text))] = rng.choice(["", *"0123469-+:.TZ \0é"])
        text = "".join(text[: rng.choice([99, rng.randrange(34)])])
        if not math.isnan(time := compiled.iso_times([text])[0]):
            read += 1
            assert time == parse_time(text), text
    assert read > 5000
