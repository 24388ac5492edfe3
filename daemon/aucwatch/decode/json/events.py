"""JSON objects to columns."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode.fields import CLASS_NAMES, CORE, UserFields, enough, lacking, user_fields, wanted_of
from aucwatch.decode.folders import folder_columns
from aucwatch.decode.json.load import load_all
from aucwatch.decode.loops import scan_json, transpose, types_in
from aucwatch.decode.model_servers.envelopes import unwrap, with_path
from aucwatch.decode.paths import dig, dig_columns, has_key, spread, stars, unquoted
from aucwatch.decode.raw import Cells, Column, RawBatch, shown
from aucwatch.decode.upload import add_encoded, add_whole
from aucwatch.events import Reason

_UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_INDEXED = re.compile(r"(.+?)\.\d+\.")
_UNREAD_ROWS = "a record lists several rows, and only one is read; write * for the position, as in data.*.score"


class Shape:
    """Decoders that build only the keys which a mapping reads, and skip the rest."""

    def __init__(self, fields: dict[str, str]) -> None:
        self.fields = fields
        self.keys = keys = list(
            dict.fromkeys(key for path in fields.values() for key in (path, path.partition(".")[0]))
        )
        # A raw batch extends its lists, so two of our fields that read one key need a list each.
        self.shares = len(set(fields.values())) < len(fields)
        self.places = [(ours, keys.index(path)) for ours, path in fields.items()]
        self.nested = [
            (ours, keys.index(top), rest)
            for ours, path in fields.items()
            for top, dot, rest in [path.partition(".")]
            if dot
        ]
        self.spreads = any(map(stars, fields.values()))
        self.one_of_many = _indexed_list(fields)
        # msgspec refuses such characters in a key. The field is then missing here, and the slow path finds it.
        self.usable = not self.spreads and not any(re.search(r'["\\\x00-\x1f]', key) for key in keys)
        # Class names matter only beside a list of scores, at which the scanner stops anyway. They come last.
        names = {path for ours, path in fields.items() if ours in CLASS_NAMES}
        self.encoded = [key.encode(errors="surrogatepass") for key in keys if key not in names]
        self.version_of = attrgetter(f"key{keys.index(fields['version'].partition('.')[0])}")
        key = re.escape(fields["version"].rpartition(".")[2].encode(errors="surrogatepass"))
        self.padded_version = re.compile(rb'("%b"\s*+:\s*+)(\d++\.\d++(?<=0))(?=\s*+[,}])' % key)
        self.core = [keys.index(fields[ours]) for ours in CORE]
        slots = {f"key{place}": key for place, key in enumerate(keys if self.usable else ())}
        row = msgspec.defstruct("Row", [(slot, Any, None) for slot in slots], rename=slots, gc=False)
        self.objects: msgspec.json.Decoder[Any] = msgspec.json.Decoder(row)
        self.array: msgspec.json.Decoder[Any] = msgspec.json.Decoder(list[row])  # type: ignore[valid-type]

    def quote_versions(self, text: bytes) -> bytes:
        """Read as a number, the version 1.10 would be 1.1."""
        return self.padded_version.sub(rb'\1"\2"', text)

    def may_pad_versions(self, rows: list[Any]) -> bool:
        return self.usable and not {float, dict, list}.isdisjoint(map(type, map(self.version_of, rows)))

    def pick(self, value: dict[str, Any]) -> dict[str, Any]:
        """Our fields of an event that was decoded in full."""
        find = dig if self.nested else dict.get
        return {ours: cell for ours, path in self.fields.items() if (cell := find(value, path)) is not None}

    def lists(self, rows: list[Any]) -> Cells:
        """What each row has at `one_of_many`."""
        top, _, rest = self.one_of_many.partition(".")
        parents = transpose(rows)[self.keys.index(top)] or []
        return [unquoted(dig(parent, rest) if rest else parent) for parent in parents]

    def columns(self, rows: list[Any]) -> dict[str, Cells]:
        by_key = transpose(rows)
        columns = {ours: cells.copy() if self.shares else cells for ours, at in self.places if (cells := by_key[at])}
        parents = {ours: cells for ours, place, _ in self.nested if (cells := by_key[place])}
        for ours, found in dig_columns(
            parents, {ours: rest for ours, _, rest in self.nested if ours in parents}
        ).items():
            if ours in columns:
                found = [dug if cell is None else cell for cell, dug in zip(columns[ours], found, strict=True)]
            if found.count(None) < len(found):
                columns[ours] = list(found)
        return columns


def _indexed_list(fields: dict[str, str]) -> str:
    """The path of a list of which one element gives the id, and the score or the label. Empty if there is none."""
    found = _INDEXED.match(fields["id"])
    return found[1] if found and any(fields[ours].startswith(found[0]) for ours in ("score", "label")) else ""


@lru_cache(maxsize=64)
def _shape(
    fields: tuple[tuple[str, str], ...], further: tuple[tuple[str, tuple[str, ...]], ...], users: UserFields
) -> Shape:
    return Shape(wanted_of(FieldMapping(dict(fields), further=dict(further)), users))


class JsonEvents:
    """Adds JSON events to a raw batch."""

    def __init__(self, raw: RawBatch, settings: Settings, name: str = "", whole: bool = False) -> None:
        self.raw = raw
        self.settings = settings
        self.name = name
        self.whole = whole
        mapping = raw.mapping
        self.shape = _shape(tuple(mapping.fields.items()), tuple(mapping.further.items()), user_fields(settings))
        # With `label_time`, a row that has no id gets one.
        self.fill = mapping.fill | {"id": ""} if "label_time" in mapping.fields else mapping.fill
        self.folders = folder_columns(name, raw.mapping.fill) if whole else {}

    def scan(self, data: bytes, start: int = 0) -> tuple[int, int, dict[str, Column]]:
        """The run of plain lines from `start` on: its end, how many lines it has, and their columns."""
        shape = self.shape
        if self.whole or shape.nested or not shape.usable:
            return start, 0, {}
        complete, limit = _complete(frozenset(self.fill)), self.settings.limits.line_bytes
        end, rows, by_key = scan_json(data, start, shape.encoded, shape.core, complete, limit)
        columns = {ours: cells for ours, at in shape.places if at < len(by_key) and (cells := by_key[at])}
        if float in types_in(columns.get("version", [])) and shape.padded_version.search(data, start, end):
            return start, 0, {}
        return end, rows, columns

    def decode(self, text: bytes, array: bool = False) -> list[Any]:
        """Rows for `add_rows`, from an array or from objects in a row. Empty unless all is well."""
        shape = self.shape
        decode = shape.array.decode if array else shape.objects.decode_lines
        try:
            rows: list[Any] = decode(text)
            if shape.may_pad_versions(rows) and (quoted := shape.quote_versions(text)) != text:
                rows = decode(quoted)
        except _UNDECODABLE:
            return []
        return rows

    def decode_each(self, texts: Sequence[bytes]) -> list[Any]:
        """The same, from texts that hold one object each."""
        shape = self.shape
        try:
            rows = list(map(shape.objects.decode, texts))
            if shape.may_pad_versions(rows):
                rows = list(map(shape.objects.decode, map(shape.quote_versions, texts)))
        except _UNDECODABLE:
            return []
        return rows

    def add_rows(self, lines: Sequence[int], rows: list[Any]) -> bool:
        """Add all the rows or, if one of them is no event of ours, none."""
        if self.whole or not self.shape.usable:
            return False
        columns = self.shape.columns(rows)
        if not _all_complete(columns, self.fill):
            return False
        self.raw.extend(lines, columns)
        if self.shape.one_of_many:
            self._notice_unread_rows(self.shape.lists(rows))
        return True

    def _notice_unread_rows(self, lists: Cells) -> None:
        if _UNREAD_ROWS not in self.raw.notices and any(isinstance(found, list) and len(found) > 1 for found in lists):
            self.raw.notices.append(_UNREAD_ROWS)

    def add_text(self, line: int, text: bytes) -> None:
        """Add or reject whatever one line, element or record holds."""
        try:
            values = load_all(self.shape.quote_versions(text))
        except ValueError as error:
            self.raw.reject(line, Reason.BAD_SYNTAX, str(error))
            return
        if (
            self.whole
            and len(values) == 1
            and isinstance(event := values[0], dict)
            and event
            and "captureData" not in event
        ):
            # It is sent as it was written, since only the daemon knows which of its numbers is a version.
            start = json.dumps(self.folders).encode()[:-1] + b"," * bool(self.folders)
            add_encoded(self.raw, range(line, line + 1), [start + b" ".join(text.strip()[1:].splitlines())])
            return
        for value in values:
            batch = isinstance(value, list) and value and isinstance(value[0], dict)
            for event in value if batch else [value]:
                self.add_value(line, event)

    def add_value(self, line: int, value: Any) -> None:
        raw, value = self.raw, unquoted(value)
        if not isinstance(value, dict):
            found = "null" if value is None else shown(value)
            raw.reject(line, Reason.BAD_SYNTAX, f"an event is a JSON object, not {found}")
            return
        if self.whole:
            add_whole(raw, line, self.folders | with_path(value, self.name))
            return
        if self.shape.spreads and self._add_spread(line, value):
            return
        event = self.shape.pick(value)
        if self.shape.one_of_many:
            self._notice_unread_rows([unquoted(dig(value, self.shape.one_of_many))])
        replaces = "replace" in event or "replace" in raw.mapping.fill
        if replaces and "label" not in event and has_key(value, self.shape.fields["label"]):
            event["label"] = ""
        if "score" not in event and "label" not in event and self._add_wrapped(line, value):
            return
        if enough(event, self.fill):
            raw.add(line, event)
        elif raw.explains:
            message = f"the event has {lacking(event, raw.mapping, 'key', value)}"
            if not event and any(isinstance(cell, list | dict) for cell in value.values()):
                message += '. If it wraps many events, send them bare (in pandas, orient="records")'
            raw.reject(line, Reason.INCOMPLETE, message)
        else:
            raw.reject_unexplained(line, Reason.INCOMPLETE)

    def _add_spread(self, line: int, value: dict[str, Any]) -> bool:
        """False if the paths find no score and no label, which leaves the record to be read or rejected as one."""
        starts = {ours: (value, path) for ours, path in self.shape.fields.items()}
        try:
            columns = spread(starts, self.settings.limits.text_bytes)
        except ValueError as error:
            self.raw.reject(line, Reason.BAD_SYNTAX, str(error))
            return True
        if columns and not enough(columns, self.fill):
            return False
        self.raw.add_rows(line, columns)
        return True

    def _add_wrapped(self, line: int, value: dict[str, Any]) -> bool:
        try:
            columns = unwrap(value, self.name, self.raw, self.settings)
        except ValueError as error:
            self.raw.reject(line, Reason.BAD_SYNTAX, str(error))
            return True
        self.raw.add_rows(line, columns or {})
        return bool(columns)


@lru_cache(maxsize=64)
def _complete(filled: frozenset[str]) -> int:
    """Which sets of the core fields make an event, in the form that `scan_json` takes."""
    present = [[name for bit, name in enumerate(CORE) if number >> bit & 1] for number in range(2 ** len(CORE))]
    return sum(enough(names, filled) << number for number, names in enumerate(present))


def _all_complete(columns: dict[str, Cells], fill: dict[str, str]) -> bool:
    full = []
    for name in CORE:
        # `all` is several times quicker than `in`, and settles it unless there is a zero.
        if name in columns and (all(columns[name]) or None not in columns[name]):
            full.append(name)
            if enough(full, fill):
                return True
    names = [name for name in CORE if name in columns]
    kinds = set(zip(*([cell is not None for cell in columns[name]] for name in names), strict=True))
    return bool(kinds) and all(
        enough([name for name, there in zip(names, kind, strict=True) if there], fill) for kind in kinds
    )
