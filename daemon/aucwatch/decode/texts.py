"""Ids, and the columns of few distinct values: model, version, label and segments."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from aucsketch.arrays import Flags
from aucwatch.decode.draft import Cells, Invalid, shown
from aucwatch.decode.faults import Faults, attempt, complaint
from aucwatch.events import Reason, Texts, spelling

_UNSAFE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_ROUNDED_ID = re.compile(r"\d(?:[.,]\d++)?[eE]\+\d++")
_HARMLESS_IN_IDS = bytes(range(32, 127)).replace(b"+", b"") + bytes(range(128, 256))


def text_of(cell: Any, field: str) -> str:
    if isinstance(cell, str):
        if unsafe := _UNSAFE.search(cell):
            problem = "holds a control character" if unsafe[0] < "\x80" else "is not UTF-8; save or send it as UTF-8"
            raise ValueError(f"{field} {shown(cell)} {problem}")
        return cell
    if isinstance(cell, bool | int | float):
        return str(cell).lower()
    raise ValueError(cell.message if isinstance(cell, Invalid) else f"{field} is {shown(cell)}, not text")


def label_of(cell: Any) -> str | None:
    return spelling(text_of(cell, "label")) or None


def id_of(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    if isinstance(cell, bool | float):
        raise ValueError(f"id {shown(cell)} is not text or an exact integer")
    text = text_of(cell, "id")
    if _ROUNDED_ID.fullmatch(text):
        raise ValueError(f"id {shown(text)} was rounded by a spreadsheet and has lost digits; export the ids as text")
    return text


def distinct(cells: Cells) -> tuple[Cells, Any]:
    """Values, and for each cell its place among them."""
    first = cells[0]
    if (first is None or type(first) is str) and cells[-1] == first and cells.count(first) == len(cells):
        return [first], np.zeros(len(cells), np.int32)
    try:
        index = dict.fromkeys(cells)
    except TypeError:
        return distinct(
            [Invalid(f"{shown(c)} stands where text should") if isinstance(c, list | dict) else c for c in cells]
        )
    # 1, 1.0 and True are one key to a dict, but different texts.
    if any(isinstance(value, int | float) for value in index) and len({*map(type, cells)} & {bool, int, float}) > 1:
        return distinct([text_of(cell, "") if isinstance(cell, int | float) else cell for cell in cells])
    places = {value: place for place, value in enumerate(index)}
    if len(places) <= 256:
        return list(places), np.frombuffer(bytes(map(places.__getitem__, cells)), np.uint8).astype(np.int32)
    return list(places), np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))


def read_texts(
    cells: Cells, parse: Callable[[Any], str | None], reason: Reason, faults: Faults, read: Flags | bool = True
) -> Texts:
    """`read` flags the rows in which a bad value matters."""
    values, codes = distinct(cells)
    texts, failed = attempt(values, parse)
    if None in texts:
        faults.add(failed[codes] & read, reason, complaint(cells, parse))
    return Texts(texts, codes)


def read_names(cells: Cells, field: str, limit: int, faults: Faults, read: Flags | bool = True) -> Texts:
    """A column whose values end up in Prometheus labels."""
    column = read_texts(cells, partial(text_of, field=field), Reason.BAD_TEXT, faults, read)
    if any(long := _too_long(column.values, limit)):
        faults.add(np.array(long)[column.codes] & read, Reason.TEXT_TOO_LONG, lambda _: _long_message(field, limit))
        column.values = [None if over else text for text, over in zip(column.values, long, strict=True)]
    return column


def read_ids(cells: Cells, limit: int, faults: Faults) -> tuple[list[str | None], Flags]:
    """The ids, and the rows that have one."""
    try:
        data = "\n".join(cells).encode()
    except (TypeError, UnicodeEncodeError):
        kinds = set(map(type, cells))
        if kinds != {str} and kinds <= {str, int, type(None)}:
            return read_ids(["" if cell is None else str(cell) for cell in cells], limit, faults)
    else:
        if (
            len(data.translate(None, _HARMLESS_IN_IDS)) == len(cells) - 1
            and max(map(len, cells)) * (1 if data.isascii() else 4) <= limit
        ):
            if all(cells):
                return cells, np.ones(len(cells), np.bool_)
            return [cell or None for cell in cells], np.fromiter(map(bool, cells), np.bool_, len(cells))
    ids, failed = attempt(cells, id_of)
    faults.add(failed, Reason.BAD_TEXT, complaint(cells, id_of))
    faults.add(np.array(_too_long(ids, limit)), Reason.TEXT_TOO_LONG, lambda _: _long_message("id", limit))
    return ids, np.fromiter(map(bool, ids), np.bool_, len(ids))


def _too_long(texts: list[str | None], limit: int) -> list[bool]:
    return [text is not None and len(text.encode()) > limit for text in texts]


def _long_message(field: str, limit: int) -> str:
    return f"{field} is longer than limits.text_bytes ({limit:,} bytes)"
