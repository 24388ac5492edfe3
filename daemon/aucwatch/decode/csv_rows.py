"""Splitting the rows below a CSV header into cells."""

import csv
import re
from collections.abc import Sequence
from itertools import chain

from aucwatch.config.model import Settings
from aucwatch.decode import csv_cells
from aucwatch.decode.csv_header import core_fields
from aucwatch.decode.draft import Cells, Draft
from aucwatch.decode.fields import CORE, enough, locate, plain, wanted
from aucwatch.decode.reader import LineReader, TailState
from aucwatch.decode.upload import add_table
from aucwatch.events import Reason

_DIGIT = re.compile(r"\d")


def as_text(data: bytes) -> str:
    """Bytes that are not UTF-8 become surrogates, which reject an event only if they are in a field that is read."""
    return data.decode("utf-8-sig", "surrogateescape")


class CsvRows(LineReader):
    def __init__(self, state: TailState, draft: Draft, settings: Settings, whole: bool) -> None:
        super().__init__(state, draft, settings.limits.line_bytes)
        self.whole = whole
        self.fields = wanted(draft.reading, settings)
        self.missing = {ours: csv_cells.missing_spellings(ours, None if whole else settings) for ours in self.fields}
        self.core_names = {self.fields[ours].lower() for ours in CORE}
        mark = re.escape(state.delimiter).encode()
        self.cell = re.compile(rb' *+"((?:[^"]++|"")*+)" *+\r*+(?=[%b\n])|(?! *")([^%b\n]*+)' % (mark, mark))
        self.open_cell = re.compile(rb' *+"(?:[^"]++|"")*+(?:" *+\r*+)?\Z')
        self.not_marks = bytes(set(range(256)) - set(f"{state.delimiter}\n".encode()))
        # Rows that were read one by one wait here, to be tidied together.
        self.lines: list[int] = []
        self.cells: Cells = []
        self._use(state.header)

    def _use(self, header: tuple[str, ...]) -> None:
        self.places = locate(header, self.fields)
        self.state.header = header
        self.width = len(header)
        self.names = {name.lower() for name in header if name} | self.core_names
        self.names |= {f"\ufeff{name}" for name in self.names}
        self.anchor = next((self.places[ours] for ours in CORE if ours in self.places), 0)

    def read(self, data: bytes, start: int, final: bool) -> int:
        end = super().read(data, start, final)
        self._flush()
        return end

    def read_piece(self, piece: bytes) -> bool:
        if b"\r" in piece:
            piece = piece.translate(None, b"\r")
        cells = self._split_quoted(piece) if b'"' in piece else self._split_plain(piece)
        if not cells:
            return False
        if b" " in piece or not piece.isascii():
            cells = list(map(str.strip, cells))
        self._flush()
        numbers = self._plain_numbers(cells)
        if "score" not in numbers and self._has_odd_row(cells):
            return False
        first = self.state.line + 1
        self.state.line += len(cells) // self.width
        self._add(range(first, self.state.line + 1), cells, numbers)
        return True

    def _split_plain(self, piece: bytes) -> Cells:
        delimiter = self.state.delimiter
        marks = piece.translate(None, self.not_marks)
        if marks != f"{delimiter * (self.width - 1)}\n".encode() * (len(marks) // self.width):
            return []
        return as_text(piece[:-1]).replace("\n", delimiter).split(delimiter)

    def _split_quoted(self, piece: bytes) -> Cells:
        lines = as_text(piece[:-1]).split("\n")
        delimiter = self.state.delimiter
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True))
        except csv.Error:
            return []
        regular = len(rows) == len(lines) and set(map(len, rows)) == {self.width}
        return list(chain.from_iterable(rows)) if regular else []

    def _has_odd_row(self, cells: Cells) -> bool:
        """Whether a row is empty or may be another header."""
        column = cells[self.anchor :: self.width]
        if not self.names.isdisjoint(map(str.lower, column)):
            return True
        starts = (row * self.width for row, cell in enumerate(column) if not cell)
        return not all(column) and not all(any(cells[start : start + self.width]) for start in starts)

    def read_line(self, data: bytes, start: int, end: int, final: bool) -> int:
        state = self.state
        first = state.line + 1
        if data.find(b'"', start, end) < 0:
            self._add_row(first, as_text(data[start:end]).split(state.delimiter))
            state.line += 1
            return end
        row, stop = self._quoted_row(data, start, end)
        if stop == start and not final:
            return start
        if row:
            self._add_row(first, row)
            state.line += data.count(b"\n", start, stop)
            return stop
        state.line += 1
        self.draft.reject(first, Reason.BAD_SYNTAX, 'a quote (") opens a cell and does not close at the end of it')
        return end

    def _quoted_row(self, data: bytes, start: int, end: int) -> tuple[list[str], int]:
        """A row and its end. No row at `end` is a stray quote, and no row at `start` means that more data may help."""
        row, at = [], start + 3 * data.startswith(b"\xef\xbb\xbf", start)
        limit = start + self.line_bytes + 2
        while found := self.cell.match(data, at, limit):
            if found.end() >= min(limit, len(data)):
                return [], start if len(data) < limit else end
            if b"\n" in found[0] and self._swallows_row(data, at, found.end()):
                return [], end
            row.append(as_text(found[2] if found[1] is None else found[1].replace(b'""', b'"')))
            at = found.end() + 1
            if data[at - 1] == ord("\n"):
                return row, at
        unfinished = len(data) < limit and self.open_cell.match(data, at)
        return [], start if unfinished and not self._swallows_row(data, at, len(data)) else end

    def _swallows_row(self, data: bytes, start: int, end: int) -> bool:
        """Whether a line that begins inside this quoted cell looks like a row, which would make the quote a stray."""
        while start := data.find(b"\n", start, end) + 1:
            if (stop := data.find(b"\n", start)) < 0:
                return False
            cells = as_text(data[start:stop]).split(self.state.delimiter)
            # The end of a real multi-line cell is followed by the rest of its row.
            closes = stop >= end and self.anchor and '"' in "".join(cells[: self.anchor])
            if len(cells) == self.width and not closes and self._is_value(cells[self.anchor].strip()):
                return True
        return False

    def _is_value(self, cell: str) -> bool:
        return bool(_DIGIT.search(cell)) and " " not in cell if "score" in self.places else " " not in cell

    def _add_row(self, line: int, row: list[str]) -> None:
        row = list(map(str.strip, row))
        if not any(row):
            return
        reading = self.draft.reading
        if not self.names.isdisjoint(map(str.lower, row)):
            if list(map(plain, row)) == list(map(plain, self.state.header)):
                return
            if (found := core_fields(row, reading)) and enough(found, reading.fill):
                self._flush()
                self._use(tuple(row))
                return
        if any(row[self.width :]):
            message = f"the row has {len(row)} cells and the header {self.width}; quote cells that hold the delimiter"
            self.draft.reject(line, Reason.BAD_SYNTAX, f"{message} {self.state.delimiter!r}")
            return
        self.lines.append(line)
        self.cells += row[: self.width] + [""] * (self.width - len(row))
        if len(self.cells) > 2**16:
            self._flush()

    def _flush(self) -> None:
        if self.lines:
            self._add(self.lines, self.cells, self._plain_numbers(self.cells))
            self.lines, self.cells = [], []

    def _plain_numbers(self, cells: Cells) -> dict[str, Cells]:
        columns = {ours: cells[self.places[ours] :: self.width] for ours in ("score", "weight") if ours in self.places}
        unknown = [cells[place :: self.width] for place in range(self.width)] if self.whole and not columns else []
        csv_cells.learn_decimal(self.state, [*columns.values(), *unknown])
        return {ours: found for ours, texts in columns.items() if (found := csv_cells.plain_numbers(texts, self.state))}

    def _add(self, lines: Sequence[int], cells: Cells, columns: dict[str, Cells]) -> None:
        for ours, place in self.places.items():
            if ours in columns and ours == "score":
                continue
            column = cells[place :: self.width]
            if ours in ("score", "weight"):
                if ours not in columns or not self.missing[ours].isdisjoint(column):
                    columns[ours] = csv_cells.numbers(column, ours, self.state, self.missing[ours])
            else:
                column = csv_cells.without(column, self.missing[ours])
                columns[ours] = csv_cells.ids(column) if ours == "id" else column
        if self.whole:
            others = {
                name: csv_cells.unknown(cells[place :: self.width], self.state)
                for place, name in enumerate(self.state.header)
                if name and place not in self.places.values()
            }
            add_table(self.draft, lines, others, columns)
        else:
            self.draft.extend(lines, columns)
