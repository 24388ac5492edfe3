"""CSV rows with quotes. Python's csv module would let a stray quote swallow every row up to the next one."""

import re
from collections.abc import Callable

BOM = b"\xef\xbb\xbf"
_MULTI_LINE_CELLS = 20
"""More in one row are taken for stray quotes. This bounds how often a line is read again."""


def as_text(data: bytes) -> str:
    """Bytes that are not UTF-8 become surrogates, which reject an event only if they are in a field that is read."""
    return data.removeprefix(BOM).decode(errors="surrogateescape")


class QuotedRows:
    def __init__(self, delimiter: str, width: int, line_bytes: int) -> None:
        self.width = width
        self.line_bytes = line_bytes
        mark = re.escape(delimiter).encode()
        pad = b"" if delimiter == " " else b" *+"
        self.cell = re.compile(
            rb'%b"((?:[^"]++|"")*+)"%b\r*+(?=[%b\n])|(?!%b")([^%b\n]*+)' % (pad, pad, mark, pad, mark)
        )
        self.open_cell = re.compile(rb' *+"(?:[^"]++|"")*+(?:" *+\r*+)?\Z')

    def read(self, data: bytes, start: int, is_row: Callable[[str], bool]) -> tuple[list[str], int] | None:
        """A row and its end. The row is empty if it has a stray quote. None: more data may yet close the quote."""
        row: list[str] = []
        at = start + len(BOM) * data.startswith(BOM, start)
        limit = start + self.line_bytes + 2
        multi_line = 0
        while (found := self.cell.match(data, at, limit)) and found.end() < min(limit, len(data)):
            if b"\n" in found[0]:
                multi_line += 1
                too_many = multi_line > _MULTI_LINE_CELLS or len(row) >= self.width
                if too_many or self._swallows_row(data, at, found.end(), is_row):
                    return [], start
            row.append(as_text(found[2] if found[1] is None else found[1].replace(b'""', b'"')))
            at = found.end() + 1
            if data[at - 1] == ord("\n"):
                return row, at
        may_close = len(data) < limit and (found or self.open_cell.match(data, at))
        return None if may_close and not self._swallows_row(data, at, len(data), is_row) else ([], start)

    def _swallows_row(self, data: bytes, start: int, end: int, is_row: Callable[[str], bool]) -> bool:
        """Whether a line that begins inside a quoted cell looks like a row, which makes the quote a stray."""
        while start := data.find(b"\n", start, end) + 1:
            if (stop := data.find(b"\n", start)) < 0:
                return False
            if is_row(as_text(data[start:stop])):
                return True
        return False
