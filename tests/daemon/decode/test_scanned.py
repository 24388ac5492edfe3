"""The compiled scanner reads a line exactly as the standard library does, or leaves it to the readers."""

import json
import random
import struct
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aucwatch.decode.loops import _Plain

compiled = pytest.importorskip("aucwatch.decode._loops", reason="needs the compiled loops, and so a C compiler")

KEYS = ["score", "label", "id", "a", "é", "a key of over sixteen bytes"]
ANY_LINE = 0xFF


def scan(data, complete=ANY_LINE, limit=10**6, start=0):
    end, rows, columns = compiled.scan_json(data, start, [key.encode() for key in KEYS], [0, 1, 2], complete, limit)
    return end, [[None if cells is None else cells[row] for cells in columns] for row in range(rows)]


def expected(data):
    events = [json.loads(line.decode(), parse_constant=pytest.fail) for line in data.split(b"\n")[:-1]]
    return [[event.get(key) for key in KEYS] for event in events]


def column_of(cells):
    data = "".join(json.dumps({"a": cell}, ensure_ascii=False) + "\n" for cell in cells).encode()
    _, rows, columns = compiled.scan_json(data, 0, [b"a"], [0, 0, 0], ANY_LINE, 10**6)
    assert rows == len(cells)
    return columns[0]


def spelled_numbers(rng):
    for _ in range(20_000):
        yield repr(rng.random())
        yield repr(rng.choice([-1, 1]) * rng.random() * 10.0 ** rng.randrange(-30, 30))
        yield f"{rng.randrange(10 ** rng.randrange(1, 12))}.{rng.randrange(10**12):0{rng.randrange(1, 30)}d}"
        # Halfway between two floats, and just either side of that, is where a second rounding would show.
        half = Decimal(2 * rng.randrange(2**52, 2**53) + 1) / 2 ** rng.randrange(1, 4)
        yield from (f"{half + Decimal(step) / 1000:.3f}" for step in (-1, 0, 1))
    yield from ["0", "-0", "-0.0", "0.000", "0e0", "1E+2", "5e-324", "1e-999", str(2**63 - 1), str(1 - 2**63)]


def test_numbers_have_the_bits_that_python_gives_them():
    texts = list(spelled_numbers(random.Random(0)))
    _, rows = scan("".join(f'{{"score":{text}}}\n' for text in texts).encode())
    for text, (read, *_) in zip(texts, rows, strict=True):
        meant = json.loads(text)
        assert (type(read), read, struct.pack("d", read)) == (type(meant), meant, struct.pack("d", meant)), text


SOUND = [
    '{"score":0.25,"label":1,"id":"abc","a":null}',
    ' { "id" : "ü" , "label" : true , "é" : -1.5e-3 , "label":false }\r',
    '{"x":{"score":[1,{"y":[]},"]\\"\\u00fc\\/"],"z":{}},"score":-7,"a key of over sixteen bytes":""}',
]


def test_sound_lines_are_all_read():
    data = "".join(f"{line}\n" for line in SOUND * 2000).encode()
    assert repr(scan(data)) == repr((len(data), expected(data)))


def test_a_damaged_line_is_read_rightly_or_not_at_all():
    rng, read = random.Random(0), 0
    pieces = [b"", b"\0", b"\xff", b"\xc3", b"\n", *(bytes([byte]) for byte in b'{}[]",:\\ \t-+.019eEutdn')]
    for _ in range(40_000):
        line = [bytes([byte]) for byte in rng.choice(SOUND).encode()]
        for _ in range(rng.randrange(1, 3)):
            line[rng.randrange(len(line))] = rng.choice(pieces)
        data = rng.choice(SOUND).encode() + b"\n" + b"".join([*line, b"\n"][: rng.choice([999, rng.randrange(99)])])
        end, rows = scan(data)
        assert repr(rows) == repr(expected(data[:end])), data
        read += len(rows) == 2
    assert read > 2000


@pytest.mark.parametrize(
    "line",
    [
        '{"id":"a\\tb"}',
        '{"sc\\u006fre":1}',
        '{"score":[1]}',
        '{"score":1e999}',
        f'{{"id":{2**63}}}',
        '{"x":"\\ud800"}',
        '{"x":' + "[" * 100 + "]" * 100 + "}",
        '{"score":1}{"score":2}',
        "",
    ],
)
def test_it_stops_before_a_line_that_needs_a_closer_look(line):
    end, rows = scan(f'{{"score":1}}\n{line}\n{{"score":2}}\n'.encode())
    assert (end, rows) == (12, [[1, None, None, None, None, None]])


def test_it_stops_before_a_line_that_is_incomplete_or_too_long():
    pair, only_pairs = b'{"score":1,"label":0}\n', 1 << 0b011
    assert scan(pair + b'{"score":1,"label":0,"label":null}\n', only_pairs)[0] == len(pair)
    assert scan(pair + b" " + pair, limit=len(pair))[0] == len(pair)
    assert scan(b"junk\n" + pair, start=5)[0] == 5 + len(pair)


texts = st.text("ab1é", max_size=3) | st.just("2024-02-29T10:15Z")
cells = st.lists(st.none() | st.sampled_from([0, 1, 1.0, -0.0, True, False, 2**62 + 1]) | texts)
cells = cells.filter(lambda column: column.count(None) < len(column))


@given(cells, cells, st.data())
def test_a_column_serves_as_its_list_does(first, second, data):
    column, rows = column_of(first), data.draw(st.slices(len(first)))
    assert repr([list(column), list(column[rows]), column[-1]]) == repr([first, first[rows], first[-1]])
    assert (column.count(None), column.count("a")) == (first.count(None), first.count("a"))
    assert compiled.types_in(column) == compiled.types_in(first) == _Plain.types_in(first)
    assert repr(compiled.iso_times(column).tolist()) == repr(compiled.iso_times(first).tolist())
    for loop in ("numbers_in", "encode"):
        ours, plain = getattr(compiled, loop)(column), getattr(_Plain, loop)(first)
        assert repr([getattr(part, "tolist", lambda part=part: part)() for part in ours]) == repr(
            [getattr(part, "tolist", lambda part=part: part)() for part in plain]
        )
    for other in (second, column_of(second)):
        assert repr(list(compiled.concat([column, other]))) == repr(_Plain.concat([first, second]))
    with pytest.raises(IndexError):
        column[len(first)]


def test_many_distinct_values_keep_their_own_codes():
    many = [f"v{number % 5000}" for number in range(20_000)]
    values, codes = compiled.encode(column_of(many))
    assert (len(values), [values[code] for code in codes]) == (5000, many)
