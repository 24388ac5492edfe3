"""Splitting the rows below a CSV header into cells."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain

from aucwatch.config.model import Settings
from aucwatch.config.spelling import plain
from aucwatch.decode.csv import cells as csv_cells
from aucwatch.decode.csv.header import DELIMITERS, ROW_NAMES, core_fields, split, storable
from aucwatch.decode.csv.quotes import QuotedRows, as_text
from aucwatch.decode.fields import CORE, enough, locate_paths, user_fields, wanted
from aucwatch.decode.loops import scan_csv
from aucwatch.decode.numbers import MISSING
from aucwatch.decode.paths import add_columns
from aucwatch.decode.raw import Cells, Column, RawBatch
from aucwatch.decode.reader import LineReader, TailState, line_at
from aucwatch.decode.upload import add_csv, csv_lines
from aucwatch.events import Reason

_DIGIT = re.compile(r"\d")
_SAMPLE_BYTES = 2**13

Role = tuple[str, Iterable[str]]
_TEXT: Role = "text", ()
_NUMBER: Role = "number", ()


class CsvRows(LineReader):
    def __init__(
        self, state: TailState, raw: RawBatch, settings: Settings, whole: bool, folders: dict[str, str]
    ) -> None:
        """`folders` are columns to add to each row that is read whole."""
        super().__init__(state, raw, settings.limits.line_bytes)
        self.whole = whole
        self.folders = folders
        self.text_bytes = settings.limits.text_bytes
        self.numeric = user_fields(settings).numeric
        self.fields = wanted(raw.mapping, settings)
        self.missing = {ours: csv_cells.missing_spellings(ours, settings) for ours in self.fields}
        self.core_names = {self.fields[ours].lower() for ours in CORE}
        self.not_marks = bytes(set(range(256)) - set(f"{state.delimiter}\n".encode()))
        # Rows that were read one by one wait here, to be tidied together.
        self.lines: list[int] = []
        self.rows: list[list[str]] = []
        self._use(state.header)

    def _use(self, header: tuple[str, ...]) -> None:
        self.places, self.paths = locate_paths(header, self.fields)
        flat = (ours for ours in self.places if ours not in self.paths)
        self.numbers = [ours for ours in flat if ours.partition("=")[0] in ("score", "weight")]
        self.state.header = header
        self.width = len(header)
        self.quoted = QuotedRows(self.state.delimiter, self.width, self.line_bytes)
        self.plain_header = list(map(plain, header))
        self.names = {name.lower() for name in header if name} | self.core_names
        self.names |= {f"\ufeff{name}" for name in self.names}
        self.anchor = next((self.places[ours] for ours in CORE if ours in self.places), 0)

    def read(self, data: bytes, start: int, final: bool) -> int:
        first, delimiter, header = self.state.line + 1, self.state.delimiter, self.state.header
        self.raw.event_at = lambda line: dict(
            zip(header, split(as_text(line_at(data, start, line - first)), delimiter), strict=False)
        )
        end = super().read(data, self._scan(data, start), final)
        self._flush()
        return end

    def _scan(self, data: bytes, start: int) -> int:
        """Read the run of ordinary rows from `start` on, with no object for a cell, and return its end."""
        state, places = self.state, self.places
        if state.skipping or state.delimiter not in DELIMITERS:
            return start
        if self.whole:
            return start if self.folders else self._scan_whole(data, start)
        if self.paths or len(set(places.values())) < len(places):
            return start
        if not state.decimal:
            texts = {places[ours]: _TEXT for ours in self.numbers}
            csv_cells.learn_decimal(state, self._scanned(data[start : start + _SAMPLE_BYTES], 0, texts)[2].values())
        end, rows, columns = self._scanned(data, start, {place: self._role(ours) for ours, place in places.items()})
        if rows:
            self.raw.extend(self._next_lines(rows), {ours: columns[place] for ours, place in places.items()})
        return end

    def _scan_whole(self, data: bytes, start: int) -> int:
        """They go as they are. Where a label is also a column's name, a number shows that its row is no header."""
        for place, role in (self.anchor, _TEXT), (0, _NUMBER), (self.width // 2, _NUMBER), (self.width - 1, _NUMBER):
            end, rows, _ = self._scanned(data, start, {place: role})
            # Classes may be numbers too.
            if role is _NUMBER and self.state.header[self.anchor].encode().lower() in data[start:end].lower():
                break
            if rows:
                lines = data[start:end].splitlines()
                add_csv(self.raw, self._next_lines(rows), self.state.header, self.state.delimiter, lines)
            if (start := end) == len(data):
                break
        return start

    def _scanned(self, data: bytes, start: int, roles: dict[int, Role]) -> tuple[int, int, dict[int, Column]]:
        each, points = list(map(roles.get, range(self.width))), self.whole or self.state.decimal == "."
        return scan_csv(data, start, ord(self.state.delimiter), each, self.anchor, self.names, points, self.line_bytes)

    def _next_lines(self, count: int) -> range:
        self.state.line += count
        return range(self.state.line - count + 1, self.state.line + 1)

    def _role(self, ours: str) -> Role:
        """What `_add` does with a column."""
        if ours in self.numbers:
            return "number", self.missing[ours]
        if ours in self.numeric:
            return "either", MISSING
        return "text", self.missing[ours]

    def read_piece(self, piece: bytes) -> bool:
        if b"\r" in piece:
            piece = piece.translate(None, b"\r")
        cells = self._split_quoted(piece) if b'"' in piece else self._split_plain(piece)
        if not cells:
            return False
        if b" " in piece or not piece.isascii():
            cells = list(map(str.strip, cells))
        self._flush()
        columns = {place: cells[place :: self.width] for place in self._read_places()}
        numbers = self._plain_numbers(columns)
        if "score" not in numbers and self._has_odd_row(cells):
            return False
        self._add(self._next_lines(len(cells) // self.width), columns, numbers)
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
        if data.find(b'"', start, end) < 0:
            state.line += 1
            self._add_row(state.line, as_text(data[start:end]).split(state.delimiter))
            return end
        found = self.quoted.read(data, start, self._is_row)
        if found is None and not final:
            return start
        if found and found[0]:
            row, end = found
            self._add_row(state.line + 1, row)
        else:
            message = 'a cell starts with a quote (") but does not end with one'
            if data.find(b'\\"', start, end) >= 0:
                message += '; write a quote inside a cell as "", not \\" (in Spark, set the option escape to ")'
            self.raw.reject(state.line + 1, Reason.BAD_SYNTAX, message)
        state.line += data.count(b"\n", start, end)
        return end

    def _is_row(self, line: str) -> bool:
        cells = line.split(self.state.delimiter)
        # The end of a real multi-line cell is followed by the rest of its row, which may hold the anchor.
        # For `send` the anchor is only a guess, and may be that cell itself.
        before = cells[: self.anchor + 1 if self.whole else self.anchor]
        if len(cells) != self.width or "".join(before).count('"') % 2:
            return False
        cell = cells[self.anchor].strip()
        return " " not in cell and ("score" not in self.places or bool(_DIGIT.search(cell)))

    def _add_row(self, line: int, row: list[str]) -> None:
        row = list(map(str.strip, row))
        if not any(row):
            return
        if not self.names.isdisjoint(map(str.lower, row)):
            if list(map(plain, row)) == self.plain_header[self.state.header[0] == ROW_NAMES :]:
                return
            if self._is_header(row):
                self._flush()
                self._use(storable(row))
                return
        if any(row[self.width :]):
            message = f"the row has {len(row)} cells and the header {self.width}; quote cells that hold the delimiter"
            self.raw.reject(line, Reason.BAD_SYNTAX, f"{message} {self.state.delimiter!r}, and name every column")
            return
        self.lines.append(line)
        self.rows.append(row)
        if len(self.rows) == 4096:
            self._flush()

    def _is_header(self, row: list[str]) -> bool:
        if self.whole and len({plain(cell) for cell in row if cell}.intersection(self.plain_header)) > 1:
            return True  # Which columns an event needs is known only to the daemon.
        return bool(found := core_fields(row, self.raw.mapping)) and enough(found, self.raw.mapping.fill)

    def _flush(self) -> None:
        if self.rows:
            columns = {
                place: [row[place] if place < len(row) else "" for row in self.rows] for place in self._read_places()
            }
            self._add(self.lines, columns, self._plain_numbers(columns))
            self.lines, self.rows = [], []

    def _read_places(self) -> Iterable[int]:
        return range(self.width) if self.whole else self.places.values()

    def _plain_numbers(self, columns: dict[int, Cells]) -> dict[str, Cells]:
        texts = {ours: columns[self.places[ours]] for ours in self.numbers}
        csv_cells.learn_decimal(self.state, texts.values())
        return {ours: found for ours, cells in texts.items() if (found := csv_cells.plain_numbers(cells, self.state))}

    def _add(self, lines: Sequence[int], columns: dict[int, Cells], numbers: dict[str, Cells]) -> None:
        if self.whole:
            added = {name: [text] * len(lines) for name, text in self.folders.items() if name not in self.plain_header}
            names = [*self.state.header, *added]
            rows = csv_lines(zip(*columns.values(), *added.values(), strict=True), self.state.delimiter)
            add_csv(self.raw, lines, names, self.state.delimiter, rows)
            return
        tidy = {}
        for ours, place in self.places.items():
            cells, missing = columns[place], self.missing[ours]
            # NaN reads as a float. That is meant for a score, which it rejects, but as a weight it is a gap.
            if ours in numbers and (ours == "score" or missing.isdisjoint(cells)):
                tidy[ours] = numbers[ours]
            elif ours in self.numbers:
                tidy[ours] = csv_cells.numbers(cells, self.state, missing)
            elif ours in self.numeric and ours not in self.paths:
                tidy[ours] = csv_cells.numbers_and_texts(cells, self.state)
            else:
                tidy[ours] = csv_cells.without(cells, missing)
        add_columns(self.raw, lines, tidy, self.paths, self.text_bytes)
