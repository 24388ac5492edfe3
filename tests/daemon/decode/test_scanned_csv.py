"""The compiled scanner reads a CSV row exactly as the readers do, or leaves it to them."""

import random
import re

import pytest

from aucwatch.config.model import Feature, FieldMapping, Limits, ModelSettings, Settings
from aucwatch.decode import Tail
from aucwatch.decode.csv import rows
from aucwatch.decode.loops import _Plain
from tests.daemon.decode.helpers import from_file, sent

compiled = pytest.importorskip("aucwatch.decode._loops", reason="needs the compiled loops, and so a C compiler")

SETTINGS = Settings(ModelSettings(segments=("country",), features=(Feature("amount"),)), limits=Limits(line_bytes=300))
NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")
USUAL = {
    "score": ["0.25", "0.7311585786300049", "-1.5e-3", "7", "1.234", "", "NA"],
    "label": ["0", "1", "True", "no", "", "NULL"],
    "id": ["a7", "007", "1.5", "10", "", "None"],
    "time": ["2026-03-01 10:15:00", "1772000000", "NaT"],
    "weight": ["1", "2.5", "nan"],
    "country": ["DE", "NA", "N/A", "Österreich", "New Zealand"],
    "amount": ["12", "0.5", "high", "?", ""],
    "note": ["", " any thing ", "\u00a0é"],
}
ODD = [
    *("-0", "+1", ".5", "5.", "01", "1e999", "1e", "NaN", "inf", "0,5", "1,234", "50%", "\u22121", str(2**64)),
    *("17.0", "17,00", '="007"', "score", "LABEL", "Id", " 1", "1 ", "\t1", "\u00a01", "1\u3000", "\ufeff1", "\x1f1"),
    *('"', 'a"b', '"a"b', ' "a"', '"a" ', '"a""b"', '"a\nb"', '" a"', "\0", "\udcff", "x" * 300, "\n", "\r", ",", ";"),
]


def table(rng):
    """A header, and rows of which a few are odd."""
    names = rng.choice([["score", "label"], ["score", "id"], ["label", "id"], ["score", "label", "id"]])
    names += rng.sample(list(USUAL)[3:], rng.randrange(4))
    rng.shuffle(names)
    delimiter, ending, quoted = rng.choice(",;\t|"), rng.choice(["\n", "\r\n"]), rng.choice([0, 0, 0.5])
    lines = []
    for _ in range(rng.randrange(1, 8)):
        cells = [rng.choice(ODD if rng.random() < 0.04 else USUAL[name]) for name in names]
        cells = rng.choice([cells] * 30 + [names, [""] * len(names), cells[1:], [*cells, ""]])
        lines.append(delimiter.join(f'"{cell}"' if rng.random() < quoted else cell for cell in cells) + ending)
    return (delimiter.join(names) + ending).encode(), "".join(lines).encode(errors="surrogateescape")


def read(header, data, decimal=""):
    tail = Tail("input", FieldMapping(), SETTINGS)
    tail.finish(header)
    tail.state.decimal = decimal
    raw = tail.finish(data)
    columns = {name: list(cells) for name, cells in raw.columns.items()}
    for name in columns.keys() & {"score", "weight"}:  # Beside a gap, the readers leave a number as text for `check`.
        columns[name] = [float(cell) if NUMBER.fullmatch(str(cell)) else cell for cell in columns[name]]
    return repr((list(raw.lines), columns, raw.rejections))


@pytest.fixture
def scanned(monkeypatch):
    """What each call of the scanner has taken."""
    taken = []

    def scan(data, start, *arguments):
        found = compiled.scan_csv(data, start, *arguments)
        taken.append(data[start : found[0]])
        return found

    monkeypatch.setattr(rows, "scan_csv", scan)
    return taken


def test_a_row_is_read_as_the_readers_do_or_not_at_all(scanned, monkeypatch):
    rng, cases = random.Random(0), []
    for _ in range(2000):
        header, data = table(rng)
        read(header, data, decimal := rng.choice(["", ".", ".", ","]))
        if taken := scanned[-1]:
            cases.append((header, taken, decimal, read(header, taken, decimal)))
    assert len(cases) > 1000
    monkeypatch.setattr(rows, "scan_csv", _Plain.scan_csv)
    for header, taken, decimal, ours in cases:
        assert ours == read(header, taken, decimal), (header, taken)


def test_rows_that_are_sent_as_they_are_give_the_events_of_their_file(scanned):
    def events(read, data):
        found = read(data, FieldMapping(), SETTINGS)
        return [each | {"line": 0} for each in found.events], [each.reason for each in found.rejections]

    cases = 0
    for header, data in map(table, map(random.Random, range(300))):
        scanned.clear()
        Tail("input", FieldMapping(), SETTINGS, whole=True).finish(header + data)
        cases += bool(taken := b"".join(scanned))
        assert events(sent, header + taken) == events(from_file, header + taken), header + taken
    assert cases > 200


@pytest.mark.parametrize("classes", [b"a,b", b"0,1"])
def test_labels_that_are_names_of_columns_are_told_from_a_header(scanned, classes):
    usual, first = b"0.2,0.8,%b\n" % classes[:1], classes + b",label\n"
    tail = Tail("input", FieldMapping(), SETTINGS, whole=True)
    assert len(tail.finish(first + usual * 9)) == 9
    assert usual * 9 in scanned
    raw = tail.finish(usual + b"label,%b\n%b,0.2,0.8\n" % (classes, classes[:1]))
    assert raw.columns["header"] == [b"sep=,\n" + first, b"sep=,\nlabel,%b\n" % classes]


def test_the_readers_go_on_from_the_first_odd_row(scanned, monkeypatch):
    header, usual = b"id,score,label,note\r\n", b'"a",0.5,1,"say ""hi"", then go"\r\nb,NA,,\r\n' * 5000
    data = usual + b"c, 50% ,0,\r\nd,0.5,1,x,y\r\n" + usual
    ours = read(header, data)
    assert scanned[-1] == usual
    monkeypatch.setattr(rows, "scan_csv", _Plain.scan_csv)
    assert ours == read(header, data)


def test_a_point_is_no_decimal_mark_until_the_file_has_shown_it(scanned):
    assert "ambiguous" in read(b"score;label\n", b"1.234;1\n0,5;0\n")
    assert not scanned[-1]
