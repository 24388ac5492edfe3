"""The next piece of one followed file: its events, and the position that goes with them."""

import math
import zlib

from msgspec import Struct
from msgspec.structs import replace

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.config.spelling import spelling
from aucwatch.decode import RawBatch, Tail, Unreadable, read_file
from aucwatch.decode.fields import locate_paths, wanted
from aucwatch.events import Reason, outcomes
from aucwatch.sources.files.content import Content, Stamp
from aucwatch.sources.files.followed import SETTLE, Followed
from aucwatch.sources.files.positions import SAMPLE, FilePosition, digest

PIECE = 2**20
STALLED = 3600.0
"""How long a line that looks half-written may wait for its other half."""
VERIFIED_BYTES = 2**28
"""Past this, a file is known only by both ends of what was read."""
_VERIFIED_A_SECOND = 2**22
_WRITE_BUFFER = 4096


class Replaced(Exception):
    """The file no longer holds what was read from it."""


class Piece(Struct):
    raw: RawBatch
    position: FilePosition
    due_at: float = -math.inf
    """Minus infinity while there is more to read now."""
    holds_label: bool = False
    """The last line is unread, and seems to be a label."""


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
        nothing, packed = RawBatch(self._tail.mapping), content.is_gzip or content.is_parquet
        # Renaming a gzip file is common, and no reason to inflate it again.
        if packed and position.finished and position.finished[:2] == stamp[:2] and content.begins_like(position):
            return Piece(nothing, replace(position, finished=stamp), math.inf)
        if packed and not self._file.settled(now):
            return Piece(nothing, position, self._file.changed_at + SETTLE)
        if not self._verify(stamp, now):
            origin, restarts = position.origin or position.path, position.restarts + 1
            start = FilePosition(position.path, position.inode, pattern=position.pattern, origin=origin)
            return Piece(nothing, replace(start, restarts=restarts))
        piece = self._parquet(stamp) if content.is_parquet else self._text(stamp, now)
        if self._file.verified != stamp and piece.due_at > self._file.verify_at:
            piece.position, piece.due_at = replace(piece.position, finished=None), self._file.verify_at
        return piece

    def _verify(self, stamp: Stamp, now: float) -> bool:
        """False if the middle of what was read has changed. That takes reading it all, so a busy log waits its turn."""
        file, content, position = self._file, self._content, self._position
        if 0 < position.offset <= VERIFIED_BYTES and file.verified != stamp:
            if now < file.verify_at:
                return True
            checksum = content.checksum(position.offset)
            if not content.continues(position):
                raise Replaced
            if position.checksum not in (None, checksum):
                return False
            self._position = replace(position, checksum=checksum)
            file.verify_at = now + position.offset / _VERIFIED_A_SECOND
        file.verified = stamp
        return True

    def _text(self, stamp: Stamp, now: float) -> Piece:
        content, position, tail = self._content, self._position, self._tail
        head = content.head()
        before = min(position.offset, SAMPLE)
        most = max(PIECE, tail.window)
        size = most if content.is_gzip else max(min(most, stamp.size - position.offset), 0)
        # One read gives the new bytes and the proof that they follow the old, with no truncation in between.
        block = content.read(position.offset - before, before + size)
        if position.offset and (digest(block[:before]) != position.seam or not content.begins_like(position)):
            raise Replaced
        data = block[before:]
        raw, used = self._feed(data)
        open_line = holds_label = False
        if len(data) == most or (used and (used < len(data) or content.damage)):
            due_at = -math.inf
        elif content.damage:
            raise Unreadable(content.damage)
        elif used == len(data):
            due_at = math.inf
        else:
            due_at, holds_label = self._ripe_at(data, stamp)
            if now >= due_at:
                raw, used, due_at, holds_label = tail.finish(data), len(data), math.inf, False
                open_line = not data.endswith((b"\n", b"\r"))
        if used == len(data) and (bracket := self._closing_bracket(data)) is not None:
            used, tail.state = bracket, replace(tail.state, in_array=True)
        if used:
            end, checksum = before + used, position.checksum if position.offset else 0
            position = replace(
                position,
                offset=position.offset + used,
                head=digest((head if position.offset >= SAMPLE else block)[: min(position.offset + used, SAMPLE)]),
                seam=digest(block[max(end - SAMPLE, 0) : end]),
                events=position.events + len(raw),
                state=tail.state,
                open_line=open_line,
                checksum=None if checksum is None else zlib.crc32(data[:used], checksum),
            )
        return Piece(raw, replace(position, finished=stamp if due_at == math.inf else None), due_at, holds_label)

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

    def _ripe_at(self, rest: bytes, stamp: Stamp) -> tuple[float, bool]:
        """When to read the end of a file although no newline closes it, and whether it seems to be a label."""
        if self._content.is_gzip:
            return -math.inf, False
        trial = Tail(self._tail.name, self._tail.mapping, self._tail.settings, self._tail.state)
        try:
            raw = trial.finish(rest)
        except Unreadable:
            cut, label = b"\n" not in rest, False  # Half a header names no column.
        else:
            cut = any(rejection.reason == Reason.BAD_SYNTAX for rejection in raw.rejections)
            # Half a CSV row is still a row. It shows in its last cell, or in ending where a writer's buffer does.
            if not cut and trial.state.format == "csv":
                cut = not len(raw) or stamp.size % _WRITE_BUFFER == 0 or _may_go_on(rest, trial)
            label = bool(raw.lines) and "score" not in raw.columns
        return self._file.changed_at + (STALLED if cut and not self._file.unnamed else SETTLE), label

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
                    checksum=position.checksum if position.offset else content.checksum(stamp.size),
                    events=position.events + len(raw),
                    state=replace(position.state, line=last),
                )
                return Piece(raw, position)
        file.parquet_rows = None
        return Piece(RawBatch(self._tail.mapping), replace(position, finished=stamp), math.inf)


def _may_go_on(rest: bytes, tail: Tail) -> bool:
    """Whether more bytes could make another event of a CSV row, as a 5 would of one that ends in 0.9."""
    header, cells = tail.state.header, rest.rpartition(b"\n")[2].decode(errors="replace").split(tail.state.delimiter)
    if len(cells) < len(header):
        return True
    places, _ = locate_paths(header, wanted(tail.mapping, tail.settings))
    fields, last = {field for field, place in places.items() if place == len(header) - 1}, cells[-1]
    if not fields or last.endswith(("\r", '"')):
        return False
    label, known = spelling(last), [outcomes(model) for model in tail.settings.every_model]
    longer = (each[other] != each.get(label) for each in known for other in each if other.startswith(label))
    return fields != {"label"} or not any(label in each for each in known) or any(longer)
