"""Parquet files, through the optional pyarrow."""

import shutil
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode.fields import dig, enough, lacking, locate, overlooked, wanted
from aucwatch.decode.raw import Cells, RawBatch, Unreadable
from aucwatch.decode.upload import add_table

PARQUET_MAGIC = b"PAR1"
_ROWS = 2**15


def read_spooled(stream: BinaryIO, mapping: FieldMapping, settings: Settings, whole: bool) -> Iterator[RawBatch]:
    """Parquet keeps its index at the end, so a pipe goes to disk first."""
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        yield from read_parquet(copy, mapping, settings, whole)


def read_parquet(stream: BinaryIO, mapping: FieldMapping, settings: Settings, whole: bool) -> Iterator[RawBatch]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise Unreadable("reading Parquet needs pyarrow: pip install 'aucwatch[parquet]'") from None
    try:
        file = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        yield from _raw_batches(file, mapping, settings, whole)
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
        raise Unreadable(f"the Parquet file is damaged or cut short: {' '.join(str(error).split())}") from None


def _raw_batches(file: Any, mapping: FieldMapping, settings: Settings, whole: bool) -> Iterator[RawBatch]:
    header: list[str] = file.schema_arrow.names
    fields = wanted(mapping, settings)
    paths = {ours: (header[place], "") for ours, place in locate(header, fields).items()}
    for ours, path in fields.items():
        top, _, rest = path.partition(".")
        if ours not in paths and top in header:
            paths[ours] = top, rest
    if not whole and not enough(paths, mapping.fill):
        raise Unreadable(f"there is {lacking(paths, mapping, 'column', header)}")

    needed = list(dict.fromkeys(header if whole else (top for top, _ in paths.values())))
    done = 0
    for batch in file.iter_batches(_ROWS, columns=needed, use_threads=False):
        lines = range(done + 1, (done := done + batch.num_rows) + 1)
        theirs = {name: _cells(column) for name, column in zip(batch.schema.names, batch.columns, strict=True)}
        columns = {
            name: [dig(cell, rest) for cell in theirs[top]] if rest else theirs[top]
            for name, (top, rest) in paths.items()
        }
        raw = RawBatch(mapping, names=header)
        if whole:
            add_table(raw, lines, theirs)
        else:
            raw.extend(lines, columns)
            raw.notices += overlooked(header, paths, mapping)
        yield raw


def _cells(column: Any) -> Cells:
    """A column as the values that JSON could hold."""
    import pyarrow

    types = pyarrow.types
    if types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if types.is_timestamp(column.type):
        # Timestamps are stored in UTC, so dropping the zone loses nothing.
        column = column.cast(pyarrow.timestamp("us"), safe=False).cast(pyarrow.string())
    if (types.is_floating(column.type) or types.is_integer(column.type)) and not column.null_count:
        return column.to_numpy().tolist()  # type: ignore[no-any-return]
    cells: Cells = column.to_pylist(maps_as_pydicts="lossy") if types.is_map(column.type) else column.to_pylist()
    return cells if types.is_string(column.type) else list(map(_plain, cells))


def _plain(cell: Any) -> Any:
    if cell is None or type(cell) in (str, int, float, bool):
        return cell
    if isinstance(cell, dict):
        return {str(key): _plain(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    if isinstance(cell, bytes):
        return cell.decode(errors="surrogateescape")
    # Dates, UUIDs and decimals. The last keep every digit this way, which matters for ids.
    return str(cell)
