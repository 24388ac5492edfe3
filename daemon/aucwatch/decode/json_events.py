"""JSON objects to columns."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache, reduce
from operator import iadd
from typing import Any

import msgspec
from msgspec.structs import astuple

from aucwatch.config.model import Reading, Settings
from aucwatch.decode.draft import Cells, Draft, shown
from aucwatch.decode.fields import CORE, OWN, WHOLE_EVENT, dig, enough, lacking, segment_fields
from aucwatch.events import Reason

UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_ONLY_PYTHON_READS = re.compile(rb"NaN|Infinity|\\u[dD][89a-fA-F]|\d{300}|\d[eE]\+?\d{3}")
_lenient = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 300 else float(digits))
_values = msgspec.json.Decoder()


def load_all(text: bytes) -> list[Any]:
    """The JSON values in a text, or a ValueError that says what is wrong with it."""
    try:
        try:
            return _values.decode_lines(text)
        except msgspec.DecodeError:
            # Python writes NaN and Infinity, which are not JSON. Reading them lets the message name the field.
            if not _ONLY_PYTHON_READS.search(text):
                raise
            return [_lenient.decode(text.decode())]
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except UnicodeDecodeError:
        raise ValueError("the text is not UTF-8; save or send it as UTF-8") from None
    except (msgspec.DecodeError, json.JSONDecodeError) as error:
        cause = str(error).removeprefix("JSON is malformed: ").replace("Input data was truncated", "it is cut short")
        raise ValueError(f"not valid JSON: {cause}") from None


class Shape:
    """Decoders that build only the keys which a mapping reads, and skip the rest."""

    def __init__(self, fields: dict[str, str]) -> None:
        self.fields = fields
        keys = list(dict.fromkeys(key for path in fields.values() for key in (path, path.partition(".")[0])))
        self.width = len(keys)
        self.places = [(ours, keys.index(path)) for ours, path in fields.items()]
        self.nested = [
            (ours, keys.index(top), rest)
            for ours, path in fields.items()
            for top, dot, rest in [path.partition(".")]
            if dot
        ]
        # msgspec refuses such characters in a key. The field is then missing here, and the slow path finds it.
        self.usable = not any(re.search(r'["\\\x00-\x1f]', key) for key in keys)
        names = {f"key{place}": key for place, key in enumerate(keys if self.usable else ())}
        row = msgspec.defstruct("Row", [(name, Any, None) for name in names], rename=names, gc=False)
        self.objects: msgspec.json.Decoder[Any] = msgspec.json.Decoder(row)
        self.array: msgspec.json.Decoder[Any] = msgspec.json.Decoder(list[row])  # type: ignore[valid-type]

    def columns(self, rows: list[Any]) -> dict[str, Cells]:
        flat: Cells = reduce(iadd, map(astuple, rows), [])
        columns = {ours: flat[place :: self.width] for ours, place in self.places}
        for ours, place, rest in self.nested:
            both = zip(columns[ours], flat[place :: self.width], strict=True)
            columns[ours] = [dig(parent, rest) if cell is None else cell for cell, parent in both]
        return {ours: cells for ours, cells in columns.items() if cells[0] is not None or cells.count(None) < len(rows)}


@lru_cache(maxsize=64)
def _shape(mapping: tuple[tuple[str, str], ...], segments: tuple[str, ...]) -> Shape:
    theirs = dict(mapping)
    return Shape({name: theirs.get(name, name) for name in (*OWN, *segments)})


class JsonEvents:
    """Adds JSON events to a draft."""

    def __init__(self, draft: Draft, settings: Settings, name: str = "", whole: bool = False) -> None:
        self.draft = draft
        self.settings = settings
        self.name = name
        self.whole = whole
        self.shape = _shape(tuple(draft.reading.fields.items()), segment_fields(settings))

    def decode(self, text: bytes, array: bool = False) -> list[Any]:
        """Rows for `add_rows`, from an array or from objects in a row. Empty unless all is well."""
        if self.whole or not self.shape.usable:
            return []
        try:
            rows: list[Any] = self.shape.array.decode(text) if array else self.shape.objects.decode_lines(text)
        except UNDECODABLE:
            return []
        return rows

    def add_rows(self, lines: Sequence[int], rows: list[Any]) -> bool:
        """Add all the rows or, if one of them is no event of ours, none."""
        columns = self.shape.columns(rows)
        if not _all_complete(columns, self.draft.reading):
            return False
        self.draft.extend(lines, columns)
        return True

    def add_text(self, line: int, text: bytes) -> None:
        """Add or reject whatever one line, element or record holds."""
        try:
            values = load_all(text)
        except ValueError as error:
            self.draft.reject(line, Reason.BAD_SYNTAX, str(error))
            return
        for value in values:
            batch = isinstance(value, list) and value and isinstance(value[0], dict)
            for event in value if batch else [value]:
                self.add_value(line, event)

    def add_value(self, line: int, value: Any) -> None:
        draft = self.draft
        if not isinstance(value, dict):
            found = "null" if value is None else shown(value)
            draft.reject(line, Reason.BAD_SYNTAX, f"an event is a JSON object, not {found}")
        elif self.whole:
            draft.add(line, {WHOLE_EVENT: value})
        else:
            event = {ours: cell for ours, path in self.shape.fields.items() if (cell := dig(value, path)) is not None}
            if enough(event, draft.reading.fill):
                draft.add(line, event)
            else:
                draft.reject(line, Reason.INCOMPLETE, f"the event has {lacking(event, draft.reading, 'key', value)}")


def _all_complete(columns: dict[str, Cells], reading: Reading) -> bool:
    full = []
    for name in CORE:
        if name in columns and None not in columns[name]:
            full.append(name)
            if enough(full, reading.fill):
                return True
    names = [name for name in CORE if name in columns]
    kinds = set(zip(*([cell is not None for cell in columns[name]] for name in names), strict=True))
    return bool(kinds) and all(
        enough([name for name, there in zip(names, kind, strict=True) if there], reading.fill) for kind in kinds
    )
