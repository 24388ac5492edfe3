"""A temporary file for what would not fit in memory."""

import os
import tempfile
from typing import Any, NamedTuple

from aucwatch.codec import decode, encode
from aucwatch.errors import Failure


def no_room(error: OSError) -> Failure:
    return Failure(f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}; set TMPDIR")


class Extent(NamedTuple):
    offset: int
    size: int


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._end = 0

    def put(self, value: object) -> Extent:
        data = encode(value)
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise no_room(error) from None
        self._end += len(data)
        return Extent(self._end - len(data), len(data))

    def get(self, extent: Extent, kind: type) -> Any:
        return decode(os.pread(self._file.fileno(), extent.size, extent.offset), kind)

    def close(self) -> None:
        self._file.raw.close()  # What a full disk left in the buffer is of no use.
