"""Finding the events in JSON text: one a line, or values that take no notice of lines."""

import re
from itertools import chain, islice, pairwise
from typing import Any

from aucwatch.decode.json.events import JsonEvents
from aucwatch.decode.json.load import event_in
from aucwatch.decode.loops import count_lines
from aucwatch.decode.reader import LineReader, Reader, TailState, line_at
from aucwatch.decode.upload import add_encoded
from aucwatch.events import Reason

_BLANK_LINES = re.compile(rb"(?:[ \t\r]*+\n)++")
_LINES_WITHOUT_OBJECTS = re.compile(rb"(?:[ \t]*+[^{\s][^{\n]*+\n)++")
_BETWEEN_OBJECTS = re.compile(rb"\}(?=\s*+,?\s*+\{)")
_SEPARATORS = re.compile(rb"[\s,]*+")
# A string also ends at a line break, so that a lost quote spoils one line only.
_IN_STRING = re.compile(rb'(?:[^"\\\n]++|\\[^\n]|\\(?=\n))*+')
_UP_TO_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"(?:[^"\\\n]++|\\[^\n])*+")*+')
_UP_TO_SEPARATOR = re.compile(rb'[^"{}\[\],\n]*+')
_OPENERS = re.compile(rb"[{\[]++")


class JsonLines(LineReader):
    def __init__(self, state: TailState, events: JsonEvents) -> None:
        super().__init__(state, events.raw, events.settings.limits.line_bytes)
        self.events = events

    def read(self, data: bytes, start: int, final: bool) -> int:
        top, first = start, self.state.line + 1
        self.raw.event_at = lambda line: event_in(line_at(data, top, line - first))
        if not self.state.skipping:
            start, rows, columns = self.events.scan(data, start)
            self.raw.extend(range(self.state.line + 1, self.state.line + 1 + rows), columns)
            self.state.line += rows
        return super().read(data, start, final)

    def read_piece(self, piece: bytes) -> bool:
        rows = self.events.decode(piece)
        first = self.state.line + 1
        lines = range(first, first + len(rows))
        if len(rows) != count_lines(piece):
            return False
        if self.events.whole and not self.events.folders and b'"captureData"' not in piece:
            # These lines can be sent as they are. Others cannot, since part of their meaning is in the path.
            add_encoded(self.raw, lines, piece[:-1].split(b"\n"))
        elif not self.events.add_rows(lines, rows):
            return False
        self.state.line += len(rows)
        return True

    def read_line(self, data: bytes, start: int, end: int, final: bool) -> int:
        if not self.raw.explains and (junk := _LINES_WITHOUT_OBJECTS.match(data, start, start + self.line_bytes)):
            count = junk[0].count(b"\n")
            self.raw.reject_unexplained(self.state.line + 1, Reason.BAD_SYNTAX, count)
            self.state.line += count
            return junk.end()
        # Files that were joined end to end have a byte-order mark at each seam.
        text = data[start:end].removeprefix(b"\xef\xbb\xbf").strip()
        if not text and (blank := _BLANK_LINES.match(data, start)):
            self.state.line += data.count(b"\n", start, blank.end())
            return blank.end()
        self.state.line += 1
        self.events.add_text(self.state.line, text.removesuffix(b","))
        return end


class JsonValues(Reader):
    """The elements of arrays, and objects that are pretty-printed or run together. Events are numbered from 1."""

    def __init__(self, state: TailState, events: JsonEvents) -> None:
        super().__init__(state, events.raw, events.settings.limits.line_bytes)
        self.events = events

    def read(self, data: bytes, start: int, final: bool) -> int:
        first = self.state.line + 1
        self.raw.event_at = lambda number: _event_at(data, start, number - first)
        return super().read(data, start, final)

    def cut(self, data: bytes, start: int, size: int) -> int:
        found = _BETWEEN_OBJECTS.search(data, start + size, start + 2 * size)
        return found.end() if found else data.rfind(b"}", start, start + 2 * size) + 1

    def read_piece(self, piece: bytes) -> bool:
        state = self.state
        piece = piece.lstrip(b", \t\r\n")
        opens = not state.in_array and piece.startswith(b"[")
        if opens or state.in_array:
            rows = self.events.decode(b"%b]" % piece if opens else b"[%b]" % piece, array=True)
        else:
            rows = self.events.decode(piece)
        if not rows or not self.events.add_rows(range(state.line + 1, state.line + 1 + len(rows)), rows):
            return False
        state.line += len(rows)
        state.in_array |= opens
        return True

    def read_one(self, data: bytes, start: int, final: bool) -> int:
        state = self.state
        if state.skipping:
            end, ended = self._scan(data, start)
            state.skipping = not ended
            return end if end > start or not ended else self.read_one(data, start, final)
        if (end := _end(_SEPARATORS, data, start)) > start:
            return end
        if data[start] == ord("]" if state.in_array else "["):
            state.in_array = not state.in_array
            return start + 1

        end, ended = self._scan(data, start)
        end = max(end, start + 1)
        if end - start > self.line_bytes:
            state.line += 1
            state.skipping = not ended
            self.raw.reject_long(state.line, self.line_bytes)
            return end
        state.depth, state.in_string = 0, False
        if not (ended or final):
            return start
        state.line += 1
        if ended:
            self.events.add_text(state.line, data[start:end])
        else:
            message = "this event is never closed, so nothing after its start was read; is the input cut short?"
            self.raw.reject(state.line, Reason.BAD_SYNTAX, message)
        return end

    def _scan(self, data: bytes, at: int) -> tuple[int, bool]:
        """Follow brackets and quotes to the end of a value. Return how far that got, and whether the value ended."""
        state = self.state
        start = at
        while True:
            pattern = _IN_STRING if state.in_string else _UP_TO_BRACKET if state.depth else _UP_TO_SEPARATOR
            at = _end(pattern, data, at)
            mark = data[at : at + 1]
            if mark in (b"", b"\\"):
                return at, False
            if state.in_string or mark == b'"':
                state.in_string = not state.in_string
                at += mark == b'"'
            elif mark in b"{[" and (state.depth or (at == start and not state.skipping)):
                end = _end(_OPENERS, data, at)
                state.depth += end - at
                at = end
            elif not state.depth:
                return at, True
            else:
                state.depth -= 1
                at += 1
                if not state.depth:
                    return at, True


def _event_at(data: bytes, start: int, number: int) -> dict[str, Any]:
    """Right for events that hold no list of objects, which is enough for a hint."""
    ends = chain([start], (found.end() for found in _BETWEEN_OBJECTS.finditer(data, start)), [data.rfind(b"}") + 1])
    begin, end = next(islice(pairwise(ends), number, None), (0, 0))
    return event_in(data[begin:end].lstrip(b"[, \t\r\n"))


def _end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    found = pattern.match(data, start)
    return found.end() if found else start
