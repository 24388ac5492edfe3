"""The next piece of one followed file: its events, and the position that goes with them."""

import math

from msgspec import Struct
from msgspec.structs import replace

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode import RawBatch, Tail, Unreadable, read_file
from aucwatch.events import Reason
from aucwatch.sources.files.content import Content, Stamp
from aucwatch.sources.files.followed import SETTLE, Followed
from aucwatch.sources.files.positions import SAMPLE, FilePosition, digest

PIECE = 2**20
STALLED = 3600.0
"""How long a line that looks half-written may wait for its other half."""

_WRITE_BUFFER = 4096


class Replaced(Exception):
    """The file no longer holds what was read from it."""


class Piece(Struct):
    raw: RawBatch
    position: FilePosition
    due_at: float = -math.inf
    """Minus infinity while there is more to read now."""


class PieceReader:
    """Reads no further than the file's stamp shows, so that a busy file cannot starve the others."""

    def __init__(
        self, file: Followed, content: Content, position: FilePosition, mapping: FieldMapping, settings: Settings
    ):
        self._file = file
        self._content = content
        self._position = position
        self._tail = Tail(file.path, mapping, settings, position.state)

    def read(self, stamp: Stamp, now: float) -> Piece:
        content, position = self._content, self._position
        content.refresh()
        if not (content.is_gzip or content.is_parquet):
            return self._text(stamp, now)
        nothing = RawBatch(self._tail.mapping)
        # Renaming a gzip file is common, and no reason to inflate it again.
        if position.finished and position.finished[:2] == stamp[:2] and content.begins_like(position):
            return Piece(nothing, replace(position, finished=stamp), math.inf)
        if not self._file.settled(now):
            return Piece(nothing, position, self._file.changed_at + SETTLE)
        return self._parquet(stamp) if content.is_parquet else self._text(stamp, now)

    def _text(self, stamp: Stamp, now: float) -> Piece:
        content, position, tail = self._content, self._position, self._tail
        head = content.head()
        before = min(position.offset, SAMPLE)
        most = max(PIECE, tail.window)
        wanted = most if content.is_gzip else max(min(most, stamp.size - position.offset), 0)
        # One read gives the new bytes and the proof that they follow the old, with no truncation in between.
        block = content.read(position.offset - before, before + wanted)
        if position.offset and (digest(block[:before]) != position.seam or not content.begins_like(position)):
            raise Replaced
        data = block[before:]
        raw, used = self._feed(data)
        open_line = False
        if len(data) == most or (used and (used < len(data) or content.damage)):
            due_at = -math.inf
        elif content.damage:
            raise Unreadable(content.damage)
        elif used == len(data):
            due_at = math.inf
        elif now >= (due_at := self._ripe_at(data, stamp)):
            raw, used, due_at = tail.finish(data), len(data), math.inf
            open_line = not data.endswith((b"\n", b"\r"))
        if used == len(data) and (bracket := self._closing_bracket(data)) is not None:
            used, tail.state = bracket, replace(tail.state, in_array=True)
        if used:
            end = before + used
            position = replace(
                position,
                offset=position.offset + used,
                head=digest((head if position.offset >= SAMPLE else block)[: min(position.offset + used, SAMPLE)]),
                seam=digest(block[max(end - SAMPLE, 0) : end]),
                events=position.events + len(raw),
                state=tail.state,
                open_line=open_line,
            )
        return Piece(raw, replace(position, finished=stamp if due_at == math.inf else None), due_at)

    def _feed(self, data: bytes) -> tuple[RawBatch, int]:
        tail = self._tail
        # A writer that does not append leaves a hole of zeros when its file is truncated under it.
        hole = len(data) - len(data.lstrip(b"\0")) if not tail.state.format and data.startswith(b"\0\0\0") else 0
        resumed = self._position.open_line and tail.state.format == "csv" and data[:1] not in b"\r\n"
        if resumed:
            tail.state = replace(tail.state, skipping=True)
        raw, used = tail.feed(data[hole:])
        if resumed:
            message = "this line was taken as complete and then grew; the rest of it is lost, so write lines whole"
            raw.reject(self._position.state.line + 1, Reason.BAD_SYNTAX, message)
        return raw, hole + used

    def _closing_bracket(self, data: bytes) -> int | None:
        """Where the end of a JSON array starts. That stays unread, since whoever adds to the array writes over it."""
        state, text = self._tail.state, data.rstrip()
        closed = state.format == "json_values" and not (state.in_array or state.skipping) and text.endswith(b"]")
        return len(text[:-1].rstrip()) if closed else None

    def _ripe_at(self, rest: bytes, stamp: Stamp) -> float:
        """When to read the end of a file although no newline closes it."""
        if self._content.is_gzip:
            return -math.inf
        patient = not self._file.unnamed and self._looks_cut(rest, stamp)
        return self._file.changed_at + (STALLED if patient else SETTLE)

    def _looks_cut(self, rest: bytes, stamp: Stamp) -> bool:
        trial = Tail(self._tail.name, self._tail.mapping, self._tail.settings, self._tail.state)
        try:
            raw = trial.finish(rest)
        except Unreadable:
            return b"\n" not in rest  # Half a header names no column.
        if any(rejection.reason == Reason.BAD_SYNTAX for rejection in raw.rejections):
            return True
        state = trial.state
        # Half a CSV row is still a row. It shows in missing cells, or in ending where a writer's buffer does.
        cells = rest.rpartition(b"\n")[2].count(state.delimiter.encode()) + 1
        short = cells < len(state.header) or not len(raw)
        return state.format == "csv" and (short or stamp.size % _WRITE_BUFFER == 0)

    def _parquet(self, stamp: Stamp) -> Piece:
        file, content, position = self._file, self._content, self._position
        if not content.continues(position):
            raise Replaced
        if file.parquet_rows is None:
            content.file.seek(0)
            file.parquet_rows = read_file(content.file, file.path, self._tail.mapping, self._tail.settings)
        done = position.state.line
        for raw in file.parquet_rows:
            if (last := raw.last_line) > done:
                raw = raw.after(done)
                position = replace(
                    position,
                    offset=stamp.size,
                    head=digest(content.head()),
                    seam=digest(content.seam(stamp.size)),
                    events=position.events + len(raw),
                    state=replace(position.state, line=last),
                )
                return Piece(raw, position)
        file.parquet_rows = None
        return Piece(RawBatch(self._tail.mapping), replace(position, finished=stamp), math.inf)
