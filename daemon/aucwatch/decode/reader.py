"""The loop that all text formats share: large pieces at once, and one event at a time only around trouble."""

from abc import ABC, abstractmethod
from io import BytesIO
from itertools import islice

from msgspec import Struct

from aucwatch.decode.raw import RawBatch

# Pieces are small enough to stay in the processor's cache between passes.
_LARGEST_PIECE = 2**16
_SMALLEST_PIECE = 2**10


class TailState(Struct, omit_defaults=True):
    """All that is needed to read on from the middle of an input. It is stored, so a new field needs a default."""

    format: str = ""
    """`json_lines`, `json_values` or `csv`. Empty until the input has shown which."""
    line: int = 0
    """How many lines are done or, for `json_values`, how many values."""
    skipping: bool = False
    """Inside an over-long event, which has been rejected already."""

    header: tuple[str, ...] = ()
    delimiter: str = ","
    decimal: str = ""
    """The decimal mark, once a number has shown it."""

    in_array: bool = False
    depth: int = 0
    in_string: bool = False


class Reader(ABC):
    """Reads bytes into one raw batch, and moves the state on."""

    def __init__(self, state: TailState, raw: RawBatch, line_bytes: int) -> None:
        self.state = state
        self.raw = raw
        self.line_bytes = line_bytes

    def read(self, data: bytes, start: int, final: bool) -> int:
        """Return how far the data was used. When it is final, that is all of it, and it must end with a newline."""
        size = largest = min(_LARGEST_PIECE, self.line_bytes // 2 + 1)
        while start < len(data):
            end = start if self.state.skipping else self.cut(data, start, size)
            if start < end <= start + self.line_bytes and self.read_piece(data[start:end]):
                start, size = end, min(size * 2, largest)
            elif size > _SMALLEST_PIECE:
                size = max(size // 8, _SMALLEST_PIECE)
            else:
                stop = min(start + size, len(data))
                while start < stop:
                    end = self.read_one(data, start, final)
                    if end == start:
                        return start
                    start = end
        return start

    @abstractmethod
    def cut(self, data: bytes, start: int, size: int) -> int:
        """Where an event probably ends, about `size` bytes on. At most `start` when there is no such place."""

    @abstractmethod
    def read_piece(self, piece: bytes) -> bool:
        """Read many regular events at once. If there is anything odd, change nothing and return False."""

    @abstractmethod
    def read_one(self, data: bytes, start: int, final: bool) -> int:
        """Read or reject one event, and return its end. Return `start` to wait for more data."""


def line_at(data: bytes, start: int, number: int) -> bytes:
    """The line that lies `number` lines after the one at `start`."""
    lines = BytesIO(data)
    lines.seek(start)
    return next(islice(lines, number, None), b"")


class LineReader(Reader):
    def cut(self, data: bytes, start: int, size: int) -> int:
        return data.find(b"\n", start + size) + 1 or data.rfind(b"\n", start) + 1

    def read_one(self, data: bytes, start: int, final: bool) -> int:
        state = self.state
        end = data.find(b"\n", start) + 1
        length = (end or len(data)) - start
        if not state.skipping and length > self.line_bytes:
            ending = data[start + self.line_bytes : start + self.line_bytes + 3]
            if ending.lstrip(b"\r")[:1] not in (b"\n", b"") or ending == b"\r\r\r":
                self.raw.reject_long(state.line + 1, self.line_bytes)
                state.skipping = True
        if not state.skipping:
            return self.read_line(data, start, end, final) if end else start
        if end:
            state.skipping = False
            state.line += 1
        return end or max(start, len(data.rstrip(b"\r")), len(data) - 2)  # A last CR may be a line break.

    @abstractmethod
    def read_line(self, data: bytes, start: int, end: int, final: bool) -> int:
        """`read_one`, for a line that is whole and within the limit."""
