"""Undoing what spreadsheets and exporters do to cells, so that later steps see what JSON would have given."""

import re
from collections.abc import Iterable

import msgspec

from aucwatch.config.model import OPTIONAL_FIELDS, Settings
from aucwatch.config.spelling import spelling
from aucwatch.decode.fields import is_own
from aucwatch.decode.loops import plain_decimals
from aucwatch.decode.numbers import EITHER_WAY, MISSING, NULLS, decimal_mark, number_or_nan
from aucwatch.decode.raw import Cells, Column, Invalid
from aucwatch.decode.reader import TailState
from aucwatch.events import outcomes

_MISSING_SCORE = MISSING - {"NaN", "nan", "NAN"}
_MISSING_LABELS = [(text, spelling(text)) for text in MISSING]
_GAPS = MISSING | {""}
_POINT_AMONG_COMMAS = Invalid(
    "a number like 1.234 is ambiguous in a file with decimal commas; write numbers without a thousands mark"
)
_MAY_BE_A_NUMBER = re.compile(r"[+\u2212-]?[.,]?\d")


def missing_spellings(field: str, settings: Settings) -> frozenset[str]:
    field = field.partition("=")[0]
    if field in ("label", "predicted") and is_own(field, settings):
        known = {label for model in settings.every_model for label in outcomes(model)}
        return frozenset(text for text, spelled in _MISSING_LABELS if spelled not in known)
    if field == "score":
        return _MISSING_SCORE
    own = field in ("id", "time", "weight", "version") or (field in OPTIONAL_FIELDS and is_own(field, settings))
    return MISSING if own else NULLS


def without(cells: Cells, missing: frozenset[str]) -> Cells:
    return cells if missing.isdisjoint(cells) else ["" if cell in missing else cell for cell in cells]


def learn_decimal(state: TailState, columns: Iterable[Column]) -> None:
    if not state.decimal:
        marks = (decimal_mark(cell) for cells in columns for cell in cells[:100])
        state.decimal = next(filter(None, marks), "")


def plain_numbers(cells: Cells, state: TailState) -> Cells | None:
    """The whole column as floats, if there is nothing else in it."""
    if state.decimal == ",":
        text = "\n".join(cells)
        if "." in text or text.count("\n") >= len(cells):
            return None
        cells = text.replace(",", ".").split("\n")
    try:
        return msgspec.convert(cells, list[float], strict=False)
    except (msgspec.ValidationError, UnicodeError):
        return None


def numbers(cells: Cells, state: TailState, missing: frozenset[str]) -> Cells:
    """A column that has gaps or odd cells: floats, None, and text for a closer look."""
    cells = without(cells, missing)
    found = iter(_halving(list(filter(None, cells)), state))
    return [next(found) if cell else None for cell in cells]


def numbers_and_texts(cells: Cells, state: TailState) -> Cells:
    """A column that may hold either: floats for the cells that spell a number, and the others as they are."""
    if not state.decimal and state.delimiter != "," and "," in "".join(cells[:100]):
        learn_decimal(state, [cells])
    if state.decimal == "," or not _MAY_BE_A_NUMBER.match(cells[0] or "0"):
        return _with_numbers(cells, state)
    if len(cells[0]) > 16 and (found := plain_numbers(cells, state)):
        return found
    read, rest = plain_decimals(cells)
    for row, cell in zip(rest, _with_numbers([cells[row] for row in rest], state), strict=True):
        read[row] = cell
    return read


def _with_numbers(cells: Cells, state: TailState) -> Cells:
    """Gaps become None, so that a column of numbers has no text in it."""
    texts = set(cells)
    read: dict[str, float | None] = dict.fromkeys(texts & _GAPS)
    numeric = list(filter(_MAY_BE_A_NUMBER.match, texts))
    if numeric and (found := plain_numbers(numeric, state)):
        read.update(zip(numeric, found, strict=True))
    else:
        numbers = {text: number_or_nan(_number(text, state)) for text in numeric}
        read |= {text: number for text, number in numbers.items() if number == number or EITHER_WAY.fullmatch(text)}
    return list(map(read.get, cells, cells)) if read else cells


def _halving(cells: Cells, state: TailState) -> Cells:
    if len(cells) <= 32:
        return [_number(cell, state) for cell in cells]
    middle = len(cells) // 2
    halves = cells[:middle], cells[middle:]
    return [number for half in halves for number in plain_numbers(half, state) or _halving(half, state)]


def _number(cell: str, state: TailState) -> object:
    """Settle what only the rest of the file can settle. Other text is read, or rejected, by `check`."""
    if not EITHER_WAY.fullmatch(cell):
        return cell
    # With no better sign, semicolons say that a comma marks decimals.
    decimal = state.decimal or ("," if state.delimiter == ";" and "," in cell else ".")
    if decimal in cell:
        return float(cell.replace(",", "."))
    return _POINT_AMONG_COMMAS if decimal == "," else cell
