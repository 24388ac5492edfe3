"""Parquet files, through the optional pyarrow."""

import io
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import starmap
from typing import Any, BinaryIO

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode.folders import folder_columns, with_folders
from aucwatch.decode.lakehouses import refuse_table_file
from aucwatch.decode.raw import Column, MissingExtra, RawBatch, Unreadable
from aucwatch.decode.table import Table
from aucwatch.decode.upload import add_table

PARQUET_MAGIC = b"PAR1"
_ROWS, _SMALL = 2**15, 2**16


def read_spooled(
    stream: BinaryIO, name: str, mapping: FieldMapping, settings: Settings, whole: bool
) -> Iterator[RawBatch]:
    """Parquet keeps its index at the end, so a pipe goes to disk first."""
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        yield from read_parquet(copy, name, mapping, settings, whole)


def read_parquet(
    stream: BinaryIO, name: str, mapping: FieldMapping, settings: Settings, whole: bool
) -> Iterator[RawBatch]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise MissingExtra("reading Parquet needs pyarrow: pip install 'aucwatch[parquet]'") from None
    refuse_table_file(name)
    with _as_unreadable():
        # Each of pyarrow's reads through a Python file is slow, so a small one is read at once.
        source = stream
        if stream.seek(0, io.SEEK_END) < _SMALL:
            stream.seek(0)
            source = pyarrow.BufferReader(stream.read())
        # In nanoseconds, the old INT96 times wrap round outside 1677 to 2262.
        file = pyarrow.parquet.ParquetFile(
            source, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        header: list[str] = file.schema_arrow.names
    if whole:
        return _for_upload(file, header, folder_columns(name, [*header, *mapping.fill]), mapping)
    return _raw_batches(file, header, with_folders(mapping, name, settings), settings)


@contextmanager
def _as_unreadable() -> Iterator[None]:
    """pyarrow raises all kinds of exception for an odd file, and none of them may stop the files after it."""
    try:
        yield
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise Unreadable(f"the Parquet file is damaged or cut short, or has a type that is not read: {cause}") from None


def _parts(file: Any, names: Iterable[str]) -> Iterator[tuple[range, dict[str, Column]]]:
    from aucwatch.decode.parquet_cells import column_of

    done = 0
    # Spark's old times are in UTC, though their type does not say so.
    in_utc = {column.path for column in file.schema if column.physical_type == "INT96"}
    for batch in file.iter_batches(_ROWS, columns=list(dict.fromkeys(names)), use_threads=False):
        lines = range(done + 1, (done := done + batch.num_rows) + 1)
        columns = zip(batch.schema.names, batch.columns, strict=True)
        yield lines, {name: column_of(column, name in in_utc) for name, column in columns}


def _for_upload(file: Any, header: list[str], folders: dict[str, str], mapping: FieldMapping) -> Iterator[RawBatch]:
    with _as_unreadable():
        for lines, theirs in _parts(file, header):
            raw = RawBatch(mapping, names=header)
            add_table(raw, lines, theirs | {name: [value] * len(lines) for name, value in folders.items()})
            yield raw


def _raw_batches(file: Any, header: list[str], mapping: FieldMapping, settings: Settings) -> Iterator[RawBatch]:
    from aucwatch.decode.parquet_cells import dated_columns

    table = Table(header, mapping, settings, dated_columns(file.schema_arrow))
    with _as_unreadable():
        yield from starmap(table.raw_batch, _parts(file, table.needed))
