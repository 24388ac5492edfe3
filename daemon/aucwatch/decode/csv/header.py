"""Finding the header and the delimiter of a CSV file, below whatever title it has."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from aucwatch.config.model import FieldMapping
from aucwatch.config.spelling import plain
from aucwatch.decode.fields import CORE, enough, lacking
from aucwatch.decode.raw import Unreadable

DELIMITERS = ",;\t|"
_STATED_DELIMITER = re.compile(r'"?sep=([\t -~])"?[,;\t ]*', re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?[\d.,]+")
_SPACED_NAMES = re.compile(r'"[^"]*+"(?: "[^"]*+")++\r?')
SEARCHED_LINES = 50
ROW_NAMES = "row.names"


class Header(NamedTuple):
    line: int
    delimiter: str
    names: tuple[str, ...]


def candidates(lines: Sequence[str]) -> Iterator[Header]:
    """Each line that is not empty, as each delimiter would split it."""
    delimiters = DELIMITERS
    for index, line in enumerate(lines):
        if stated := _STATED_DELIMITER.fullmatch(line.rstrip("\r")):
            delimiters = stated[1].replace('"', ",")
        elif line.strip(f'{DELIMITERS}" \r'):
            if " " not in delimiters and _SPACED_NAMES.fullmatch(line):  # As R's write.table has it.
                delimiters += " "
            splits = [Header(index, mark, split(line, mark)) for mark in delimiters]
            yield from sorted(splits, key=lambda header: -len(header.names))


def split(line: str, delimiter: str) -> tuple[str, ...]:
    try:
        cells = next(csv.reader([line.rstrip("\r")], delimiter=delimiter, skipinitialspace=delimiter != " "))
    except csv.Error:
        return ()
    names = [cell.strip() for cell in cells] or [""]
    # numpy's savetxt writes its header as a comment.
    return storable([names[0].removeprefix("# "), *names[1:]])


def storable(names: Sequence[str]) -> tuple[str, ...]:
    """A header is stored with a file's position, so it must be valid UTF-8."""
    return tuple(name.encode(errors="replace").decode() for name in names)


def core_fields(names: Sequence[str], mapping: FieldMapping) -> list[str]:
    plains = set(map(plain, names))
    paths = {ours: mapping.fields.get(ours, ours) for ours in CORE}
    return [ours for ours, path in paths.items() if plain(path) in plains or plain(path.partition(".")[0]) in plains]


def named_header(rows: Iterable[Header], mapping: FieldMapping) -> Header | None:
    """The first row that names the columns which an event needs."""
    return next(
        (row for row in rows if (found := core_fields(row.names, mapping)) and enough(found, mapping.fill)), None
    )


def likely_header(rows: Sequence[Header]) -> Header:
    """For a table whose names mean nothing to us: the first of the fullest rows, by the commonest delimiter."""
    splitting = [row.delimiter for row in rows if len(row.names) > 1]
    delimiter = max(dict.fromkeys(splitting), key=splitting.count, default=rows[0].delimiter)
    rows = [row for row in rows if row.delimiter == delimiter or not splitting]
    fullest = max(rows, key=lambda row: len(_words(row)))
    # Where exports are joined end to end, the fullest may be the header of a later one.
    return next((row for row in rows if len(set(_words(row)).intersection(_words(fullest))) > 1), fullest)


def _words(row: Header) -> list[str]:
    return [plain(name) for name in row.names if name and not _NUMBER.fullmatch(name)]


def awaits_first_row(header: Header, lines: Sequence[str]) -> bool:
    """Whether the header may be R's, and no row shows yet if it is one cell short."""
    return lines[header.line].startswith('"') and not any(map(str.strip, lines[header.line + 1 :]))


def with_row_names(header: Header, lines: Sequence[str]) -> Header:
    """R's write.table starts each row with its name, and gives that column no header."""
    below = [line for line in lines[header.line + 1 :] if line.strip() and line != lines[header.line]]
    if not below or len(split(below[0], header.delimiter)) != len(header.names) + 1:
        return header
    rows = [split(line, header.delimiter) for line in below]
    if any(len(row) != len(header.names) + 1 for row in rows) or not any(row[-1] for row in rows):
        return header
    names = [row[0] for row in rows]
    if all(line.startswith('"') for line in (lines[header.line], *below)):
        proven = all(map(str.isdecimal, names)) or len(set(names)) == len(names)
    else:
        # A decimal comma also makes a row one cell too long, so without quotes it takes more to be sure.
        points = header.delimiter != "," or any("." in line for line in below)
        ascending = all(map(str.isdecimal, names)) and all((len(a), a) < (len(b), b) for a, b in pairwise(names))
        proven = len(rows) > 1 and points and ascending
    return header._replace(names=(ROW_NAMES, *header.names)) if proven else header


def has_data(rows: Sequence[Header], header: Header) -> bool:
    """Whether the lines below a likely header show that it was no title."""
    below = [row.names for row in rows if row.line > header.line and row.delimiter == header.delimiter]
    return any(len(names) == len(header.names) > 1 and any(map(_NUMBER.fullmatch, names)) for names in below)


def no_header(header: Header, mapping: FieldMapping) -> Unreadable:
    problem = lacking(core_fields(header.names, mapping), mapping, "column", filter(None, header.names))
    if any('{"' in name for name in header.names):
        problem = (
            "text before the JSON on these lines, such as a log's time and level; write each event alone on its line"
        )
    elif any(map(_NUMBER.fullmatch, header.names)):
        problem += ". If those are values, add a header row such as score,label"
    elif len(header.names) == 1 and " " in header.names[0]:
        problem += ". Spaces do not separate columns; use commas, semicolons, tabs or |"
    return Unreadable(f"there is {problem}")
