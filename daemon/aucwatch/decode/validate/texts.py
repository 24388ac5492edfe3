"""Ids, and the columns of few distinct values: model, version, label and segments."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from aucsketch.arrays import Flags
from aucwatch.config.spelling import ids_are_spelled, spell_id, spell_value, spelling, values_are_spelled
from aucwatch.decode.loops import encode, types_in, utf8_lines
from aucwatch.decode.raw import Cells, Column, Invalid, shown
from aucwatch.decode.validate.faults import Faults, attempt, complaint
from aucwatch.events import Reason, Texts, Words, padded, split_lines

UNSAFE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_ROUNDED_ID = re.compile(r"\d(?:[.,]\d++)?[eE]\+\d++")
_EXPONENT = re.compile(rb"\+(?<=\d[eE]\+)")
_AS_FLOAT = re.compile(r"-?\d(?:\d*+[.,]0++|\.\d++[eE]\d++)", re.ASCII)
_LARGE_EXPONENT = re.compile(rb"\.\d++[eE]\d\d")
_EXACT_BELOW = 2**53
_SHORTENED_ID = re.compile(r"^[1-9]\d{0,5}(?:\.\d{1,14})?e(?:[2-9]|1[0-5])$", re.MULTILINE)
_SHORTENED = (
    "an id is written like 1e3, as R's readr writes round numbers. It is read as text, so it does not join 1000; "
    "write ids as text or as integers"
)
WHOLE_COLUMN = 'If it is a whole column, write one object for each row (in pandas, orient="records")'
_NUMBERS = frozenset([bool, int, float])
_NESTED = Invalid("a list or an object is not text")
_GROUP = 256


def text_of(cell: Any, field: str) -> str | None:
    if _is_gap(cell):
        return None
    if isinstance(cell, str):
        if unsafe := UNSAFE.search(cell):
            problem = "holds a control character" if unsafe[0] < "\x80" else "is not UTF-8; save or send it as UTF-8"
            raise ValueError(f"{field} {shown(cell)} {problem}")
        return cell
    if isinstance(cell, bool | int | float):
        return str(cell).lower()
    raise ValueError(cell.message if isinstance(cell, Invalid) else f"{field} is {shown(cell)}, not text")


def _is_gap(cell: Any) -> bool:
    """NaN is how pandas holds a missing value, in a column of any type."""
    return type(cell) is float and math.isnan(cell)


def label_of(cell: Any) -> str | None:
    if isinstance(cell, dict):
        raise ValueError(f"label is an object, not text. {WHOLE_COLUMN}")
    return spelling(text_of(cell, "label") or "") or None


def name_of(cell: Any, field: str) -> str | None:
    """A model's name stays as it is, since the config's keys must match it."""
    text = text_of(cell, field)
    return (text if field == "model" else spell_value(text or "")) or None


def id_of(cell: Any) -> str | None:
    if isinstance(cell, float) and cell.is_integer():
        if abs(cell) >= _EXACT_BELOW:
            raise _rounded(cell)
        return str(int(cell))
    if isinstance(cell, bool | float) and not _is_gap(cell):
        raise ValueError(f"id {shown(cell)} is not text or an exact integer")
    text = (text_of(cell, "id") or "").strip()
    if _ROUNDED_ID.fullmatch(text) or (
        _AS_FLOAT.fullmatch(text) and abs(float(text.replace(",", "."))) >= _EXACT_BELOW
    ):
        raise _rounded(text)
    return spell_id(text) or None


def _rounded(cell: str | float) -> ValueError:
    return ValueError(
        f"id {shown(cell)} has been rounded as a floating-point number, as by a spreadsheet or in a column with gaps, "
        "and may have lost digits; export the ids again from their source, as text or integers"
    )


def distinct(cells: Column) -> tuple[Cells, Any]:
    """Values, and for each cell its place among them."""
    try:
        values, codes = encode(cells)
    except TypeError:
        # Lists and objects cannot be keys. They are rejected whatever they hold, so one stand-in serves for all.
        return distinct([_NESTED if isinstance(cell, list | dict) else cell for cell in cells])
    # 1, 1.0 and True are one key to a dict, but different texts.
    if not _NUMBERS.isdisjoint(map(type, values)) and len(_NUMBERS & types_in(cells)) > 1:
        return distinct([text_of(cell, "") if type(cell) in _NUMBERS else cell for cell in cells])
    return values, codes


def read_labels(cells: Column, faults: Faults) -> Texts:
    values, codes = distinct(cells)
    # The wrong column, named as the label, has as many values as rows.
    if {str}.issuperset(map(type, values)) and "".join(values).isprintable():
        return Texts([spelling(value) or None for value in values], codes)
    return _parsed(cells, values, codes, label_of, Reason.BAD_LABEL, faults, True)


def _parsed(
    cells: Column,
    values: Cells,
    codes: Any,
    parse: Callable[[Any], str | None],
    reason: Reason,
    faults: Faults,
    read: Flags | bool,
) -> Texts:
    """`read` flags the rows in which a bad value matters."""
    texts, failed = attempt(values, parse)
    if None in texts:
        faults.add(failed[codes] & read, reason, complaint(cells, parse))
    return Texts(texts, codes)


def read_names(cells: Column, field: str, limit: int, faults: Faults, read: Flags | bool = True) -> Texts:
    """A column whose values end up in Prometheus labels."""
    values, codes = distinct(cells)
    if _are_plain_names(values, limit):
        return Texts([value or None for value in values], codes)
    column = _parsed(cells, values, codes, partial(name_of, field=field), Reason.BAD_TEXT, faults, read)
    if any(long := _too_long(column.values, limit)):
        faults.add(np.array(long)[column.codes] & read, Reason.TEXT_TOO_LONG, lambda _: _long_message(field, limit))
        column.values = [None if over else text for text, over in zip(column.values, long, strict=True)]
    return column


def _are_plain_names(values: Cells, limit: int) -> bool:
    """One look at them all, since a batch may have as many segment values as rows."""
    if not {str, type(None)}.issuperset(map(type, values)):
        return False
    names = list(filter(None, values))
    if not "".join(names).isprintable() or max(map(len, map(str.encode, names)), default=0) > limit:
        return False
    return values_are_spelled(names)


def read_ids(cells: Column, limit: int, faults: Faults, notices: list[str]) -> Words:
    if (ids := _regular_ids(cells, limit, notices)) is not None:
        return ids
    parts, (failed, long) = [], np.zeros((2, len(cells)), np.bool_)
    for start in range(0, len(cells), _GROUP):
        rows = slice(start, start + _GROUP)
        if (part := _regular_ids(cells[rows], limit, notices)) is None:
            texts, failed[rows] = attempt(cells[rows], id_of)
            long[rows] = over = _too_long(texts, limit)
            part = padded([b"" if bad else (text or "").encode() for text, bad in zip(texts, over, strict=True)])
        parts.append(part)
    faults.add(failed, Reason.BAD_TEXT, complaint(cells, id_of))
    faults.add(long, Reason.TEXT_TOO_LONG, lambda _: _long_message("id", limit))
    return np.concatenate(parts)


def _regular_ids(cells: Column, limit: int, notices: list[str]) -> Words | None:
    """The ids, if a look at them all together shows that none is bad."""
    if (data := utf8_lines(cells) or _as_lines(list(cells))) is None:
        return None
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) < ord(" "))
    if len(ends) != len(cells) or b"\x7f" in data or (b"+" in data and _EXPONENT.search(data)):
        return None
    longest = np.diff(ends, prepend=-1).max() - 1
    if longest > limit or not ids_are_spelled(data.decode(), longest):
        return None
    if b"." in data and _LARGE_EXPONENT.search(data):
        return None
    if b"e" in data and _has_shortened(data):
        notices.append(_SHORTENED)
    return split_lines(data, ends)


def _as_lines(cells: Cells) -> bytes | None:
    try:
        return "\n".join([*cells, ""]).encode()
    except UnicodeEncodeError:
        return None
    except TypeError:
        simple = {str, int, type(None)}.issuperset(map(type, cells))
        return _as_lines(["" if cell is None else str(cell) for cell in cells]) if simple else None


def _has_shortened(ids: bytes) -> bool:
    """Among hexadecimal ids, one with no other letter than e is chance. So the first ids must all be numbers."""
    if b"|" not in ids[:200]:
        return not ids[:200].translate(None, b"0123456789.e\n") and bool(_SHORTENED_ID.search(ids.decode()))
    if not _SHORTENED_ID.search(ids.replace(b"|", b"\n").decode()):
        return False
    parts = zip(*(each.split(b"|") for each in ids.split(b"\n") if each), strict=False)
    return any(_has_shortened(b"\n".join(part)) for part in parts)


def _too_long(texts: list[str | None], limit: int) -> list[bool]:
    return [text is not None and len(text.encode()) > limit for text in texts]


def _long_message(field: str, limit: int) -> str:
    return f"{field} is longer than limits.text_bytes ({limit:,} bytes)"
