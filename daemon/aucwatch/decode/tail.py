"""Reading an input bit by bit, in whichever text format it turns out to have."""

import copy
import re

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode.csv import header as csv_header
from aucwatch.decode.csv.quotes import as_text
from aucwatch.decode.csv.rows import CsvRows
from aucwatch.decode.fields import locate_paths, miscased, overlooked, wanted
from aucwatch.decode.folders import folder_columns, with_folders
from aucwatch.decode.json.events import JsonEvents
from aucwatch.decode.json.text import JsonLines, JsonValues
from aucwatch.decode.raw import RawBatch, Unreadable
from aucwatch.decode.reader import Reader, TailState

_HEAD_BYTES = 2**18
_LONE_CR = re.compile(rb"\r(?!\r?\n|\r?\Z)")
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)*+(?:[ \t\r]*+\n)*+")
_ARRAY = re.compile(rb"\s*+\[\s*+[{\]\[]")
_OBJECT_LINE = re.compile(rb'^[ \t]*+\{\s*+"', re.MULTILINE)
_SPREAD_OBJECT = re.compile(rb'[^\n]*+\n\s*+["},\]]|[^\n]*[\[{:]\r?\n[ \t]')
_FLAT_OBJECT = re.compile(rb"\{[^{}]*+")
_R_ROW = re.compile(r'"\d++"')
_KEY = re.compile(r'"([\w -]++)"\s*+:')
_NOT_TEXT = {
    (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff"): "the text is UTF-16 or UTF-32; save it as UTF-8 (in Excel: CSV UTF-8)",
    (b"PK\3\4", b"\xd0\xcf\x11\xe0"): "this is a workbook or a zip archive; save the table as CSV",
    (b"\x1f\x8b",): "this was compressed with gzip twice; unpack it once",
    (b"PAR1\x15",): "this is Parquet, which is read only as a file with no gzip around it; use replay or send",
    (b"ARROW1", b"ORC\x11", b"ORC\n", b"Obj\1", b"SQLite format 3", b"\x80\4", b"\x80\5", b"RDX3\n", b"X\n\0\0"): (
        "this is a binary table, such as Feather, ORC, Avro, SQLite, a pickle or R data; save it as CSV or Parquet"
    ),
    (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh91AY"): "this is compressed, but not with gzip; unpack it first",
}


class Tail:
    """Reads JSON Lines, JSON arrays or CSV from bytes that arrive in parts.

    Give `feed` the bytes from the offset reached, and move the offset on by what it used. Store `state` with the
    offset to resume later. A feed that has `window` bytes or more always uses some.
    """

    def __init__(
        self,
        name: str,
        mapping: FieldMapping,
        settings: Settings,
        state: TailState | None = None,
        *,
        whole: bool = False,
    ) -> None:
        self.name = name
        self.mapping = mapping if whole else with_folders(mapping, name, settings)
        self.settings = settings
        self.whole = whole
        self.state = state or TailState()
        """Replaced by each feed, never changed."""
        self.window = max(settings.limits.line_bytes, _HEAD_BYTES) + 8

    def feed(self, data: bytes) -> tuple[RawBatch, int]:
        """Read the events that are complete, and say how many bytes they took. `Unreadable` changes nothing."""
        return self._read(data, final=False)

    def finish(self, data: bytes) -> RawBatch:
        """Read all of the data, even a last line that has no newline."""
        ended = data.endswith(b"\n")
        raw, _ = self._read(data if ended else data + b"\n", final=True)
        if not ended and self.state.format != "json_values":
            self.state.line -= 1  # Should the newline still come, it ends this line and not another.
        if self.state.in_array:
            raw.notices.append("a JSON array has no closing bracket; is the input cut short?")
        return raw

    def _read(self, data: bytes, final: bool) -> tuple[RawBatch, int]:
        state, raw = copy.copy(self.state), RawBatch(self.mapping)
        if not state.format:
            _require_text(data)
        if b"\r" in data:
            data = _LONE_CR.sub(b"\n", data)
        used = 0 if state.format else self._recognise(data, final, state, raw)
        if state.format:
            used = self._reader(state, raw).read(data, used, final)
        self.state = state
        return raw, used

    def _reader(self, state: TailState, raw: RawBatch) -> Reader:
        if state.format == "csv":
            folders = folder_columns(self.name, self.mapping.fill) if self.whole else {}
            return CsvRows(state, raw, self.settings, self.whole, folders)
        events = JsonEvents(raw, self.settings, self.name, self.whole)
        return JsonLines(state, events) if state.format == "json_lines" else JsonValues(state, events)

    def _recognise(self, data: bytes, final: bool, state: TailState, raw: RawBatch) -> int:
        """Settle the format if the data shows it, and return where the events start."""
        preamble = _PREAMBLE.match(data)
        start = preamble.end() if preamble else 0
        state.line += data.count(b"\n", 0, start)
        head = data[start : start + _HEAD_BYTES]
        settled = final or len(head) == _HEAD_BYTES
        if _ARRAY.match(head):
            state.format, state.line = "json_values", 0
        elif head.lstrip().startswith(b"{"):
            first, newline, rest = head.partition(b"\n")
            if first.rstrip().endswith(b"}") and newline:
                state.format = "json_lines"
            elif _SPREAD_OBJECT.match(head):
                state.format, state.line = "json_values", 0
            elif settled or rest.strip():
                state.format = "json_lines"
        elif head:
            return start + self._find_header(head, settled, state, raw)
        if state.format and not self.whole and (first_object := _FLAT_OBJECT.search(head, 0, 4096)):
            raw.names = _KEY.findall(as_text(first_object[0]))
            raw.notices += miscased(raw.names, wanted(self.mapping, self.settings))
        return start

    def _find_header(self, head: bytes, settled: bool, state: TailState, raw: RawBatch) -> int:
        json_line = _OBJECT_LINE.search(head) if b"{" in head else None
        lines = head[: json_line.start() if json_line else None].split(b"\n", csv_header.SEARCHED_LINES)[:-1]
        settled |= len(lines) == csv_header.SEARCHED_LINES
        texts = list(map(as_text, lines))
        header = csv_header.named_header(csv_header.candidates(texts), self.mapping)
        if header is None:
            rows = list(csv_header.candidates(texts))
            if json_line or (settled and (not rows or "json" in self.name.rpartition("/")[2].lower())):
                state.format = "json_values" if head.lstrip().startswith(b"[") and not json_line else "json_lines"
                return 0
            if not rows:
                return 0
            header = csv_header.likely_header(rows)
            if not (
                settled or (len(lines) > 2 and csv_header.has_data(rows, csv_header.with_row_names(header, texts)))
            ):
                return 0
            if not self.whole:
                raise csv_header.no_header(header, self.mapping)
        if not settled and csv_header.awaits_first_row(header, texts):
            return 0
        named, header = header, csv_header.with_row_names(header, texts)
        if header is not named and not _R_ROW.match(texts[header.line + 1]):
            raw.notices.append("the header is one cell short, so the first cell of each row is taken for its name")
        if not self.whole:
            present, _ = locate_paths(header.names, wanted(self.mapping, self.settings))
            raw.notices += overlooked(header.names, present, self.mapping)
        raw.names = named.names
        state.format, state.header, state.delimiter = "csv", header.names, header.delimiter
        state.line += header.line + 1
        return sum(len(line) + 1 for line in lines[: header.line + 1])


def _require_text(data: bytes) -> None:
    for marks, problem in _NOT_TEXT.items():
        if data.startswith(marks):
            raise Unreadable(problem)
    if data[:8].count(0) in (3, 4) and b"\0\0" not in data[:8]:
        raise Unreadable("the text holds zero bytes, as UTF-16 does; save it as UTF-8")
