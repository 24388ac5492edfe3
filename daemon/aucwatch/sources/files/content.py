"""An open file's bytes by offset. Those of a gzip file are the inflated ones, so it can stand in for its original."""

import errno
import os
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from aucwatch.decode.inflate import GZIP_MAGIC, BrokenGzip, inflate
from aucwatch.sources.files.positions import SAMPLE, FilePosition, Inode, digest


class Stamp(NamedTuple):
    """Differs whenever a file has changed."""

    size: int
    modified_ns: int
    changed_ns: int

    @staticmethod
    def of(status: os.stat_result) -> "Stamp":
        return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def inode_of(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


def is_shortage(error: OSError) -> bool:
    """Whether the process is short of descriptors or memory, which is no fault of any file."""
    return error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def system_error(error: BaseException | None) -> OSError | None:
    """The one behind an error, if any. pyarrow makes one look like a damaged file."""
    while error and not (isinstance(error, OSError) and error.errno):
        error = error.__context__
    return error if isinstance(error, OSError) else None


class Content:
    def __init__(self, path: str, inode: Inode) -> None:
        self.file = open(path, "rb", buffering=0)  # noqa: PTH123, SIM115
        self._version: tuple[int, int] | None = None
        if inode_of(self.refresh()) != inode:
            self.file.close()
            raise FileNotFoundError(path)

    def refresh(self) -> os.stat_result:
        """Take note of changes to the file."""
        status = os.fstat(self.file.fileno())
        if (status.st_size, status.st_mtime_ns) != self._version:
            self._version = status.st_size, status.st_mtime_ns
            magic = os.pread(self.file.fileno(), 5, 0)
            self.is_gzip = magic.startswith(GZIP_MAGIC)
            self.is_parquet = magic == b"PAR1\x15"
            self._head: bytes | None = None
            self._rewind()
        return status

    def read(self, start: int, size: int) -> bytes:
        """Short at the end, or where `damage` is. For gzip, a start before the last one means inflating all again."""
        if not self.is_gzip:
            return os.pread(self.file.fileno(), size, start)
        if start < self._start:
            self._rewind()
        while True:
            passed = min(start - self._start, len(self._inflated))
            del self._inflated[:passed]
            self._start += passed
            if len(self._inflated) >= size or not self._inflate():
                return bytes(self._inflated[:size])

    def head(self) -> bytes:
        if self._head is None or not self.is_gzip:
            self._head = self.read(0, SAMPLE)
        return self._head

    def seam(self, offset: int) -> bytes:
        """The bytes just before an offset."""
        return self.read(max(offset - SAMPLE, 0), min(offset, SAMPLE))

    def checksum(self, end: int) -> int:
        found = 0
        for start in range(0, end, 2**20):
            found = zlib.crc32(self.read(start, min(2**20, end - start)), found)
        return found

    def length(self) -> int:
        if not self.is_gzip:
            return self.refresh().st_size
        self.read(2**63, 1)
        return self._start

    def begins_like(self, position: FilePosition) -> bool:
        return not position.offset or digest(self.head()[: position.offset]) == position.head

    def continues(self, position: FilePosition) -> bool:
        """Whether this holds what was read up to the position, judged by both ends of that."""
        return self.begins_like(position) and (
            not position.offset or digest(self.seam(position.offset)) == position.seam
        )

    def close(self) -> None:
        self.file.close()

    def _rewind(self) -> None:
        self.damage: str | None = None
        self._inflater: Iterator[bytes] | None = None
        self._inflated = bytearray()
        self._start = 0

    def _inflate(self) -> bool:
        if self.damage:
            return False
        if self._inflater is None:
            self.file.seek(0)
            self._inflater = inflate(self.file.read)
        try:
            block = next(self._inflater, b"")
        except BrokenGzip as error:
            self.damage = f"the gzip data is damaged or cut short: {error}"
            return False
        self._inflated += block
        return bool(block)
