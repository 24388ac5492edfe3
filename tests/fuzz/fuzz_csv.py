"""The CSV reader and the checks of its events. Rows whose meaning is plain must be read as Python's csv reads them."""

import csv
import re

from tests.fuzz.events import fuzz_events, posted

SEEDS = [
    'Title\nid;Score;label;time;weight;c\n="1";0,5;1;02/03/2026;1.234;"a\n""b"\r\n;;\n2.0;5%;NA;2026-03-02;1;x\n',
    '"score" "label" "p"\n"1" 0.5 t "[1,2]"\n',
    "score,label\n0.5,1\n1e-3,0\n",
    'sep=|\nmodel|score|label|id|replace\nm|"[0.2,0.8]"|1|a|\nid|label|replace\na||true\n',
    'id,score,label\na1,0.25,1\r\n"b2",-12.5e-1,0\nc3,"7",1,\n\nd4,0.12345678901234567,0\n',
]
_CELLS = rb"[a-z]\d{1,20}", rb"-?\d{1,20}(?:\.\d{4,30}|\.\d\d?)?(?:e-?\d\d?)?", rb"[01]"
_PLAIN_ROW = re.compile(b",".join(b'(?:%b|"%b")' % (cell, cell) for cell in _CELLS) + rb"\r?")


def against_csv(data, *_):
    """Odd rows stand among the plain ones, but for those that may change how others are read."""
    lines = [
        line
        for line in data.split(b"\n")
        if _PLAIN_ROW.fullmatch(line) or not re.search(rb'["\r]|score|label', line, re.IGNORECASE)
    ]
    decoded = posted(b"\n".join([b"id,score,label", b"a0,0.5,1", *lines, b""]))
    found = {line: cells for line, *cells in decoded.column("line", "id", "score", "label")}
    for number, line in enumerate(lines, 3):
        if _PLAIN_ROW.fullmatch(line):
            ((name, score, label),) = csv.reader([line.decode()])
            assert found[number] == [name, float(score), label]


if __name__ == "__main__":
    fuzz_events(SEEDS, against_csv)
