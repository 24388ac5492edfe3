"""pandas, Polars and Arrow tables, through the optional pyarrow. Only the columns that are read are converted."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode.fields import locate
from aucwatch.decode.raw import Column, MissingExtra, RawBatch, Unreadable
from aucwatch.decode.table import Table, plain_cells

_ROWS = 2**15

_Parts = Iterator[dict[str, Column]]


def read_frame(frame: Any, mapping: FieldMapping, settings: Settings) -> Iterator[RawBatch]:
    """Rows are numbered from 1. Raises `Unreadable`, also for a frame with no rows."""
    try:
        import pyarrow
    except ImportError:
        raise MissingExtra("reading a data frame needs pyarrow: pip install 'aucwatch[parquet]'") from None
    done = 0
    try:
        table, parts = _opened(frame, mapping, settings)
        for theirs in parts:
            yield table.raw_batch(range(done + 1, (done := done + max(map(len, theirs.values()))) + 1), theirs)
    except pyarrow.ArrowException as error:
        raise Unreadable(f"it cannot be read as an Arrow table: {error}") from None
    if not done:
        raise Unreadable("it is empty")


def _opened(frame: Any, mapping: FieldMapping, settings: Settings) -> tuple[Table, _Parts]:
    from pyarrow import RecordBatchReader, array

    from aucwatch.decode.parquet_cells import dated_columns

    def table_of(header: Sequence[str], dated: dict[str, str | None]) -> Table:
        if not header:
            raise Unreadable("it is empty")
        return Table(header, mapping, settings, dated)

    # pandas and Polars would convert every column for their streams, and fail on an odd one that nobody reads.
    if _is_a(frame, "pandas", "DataFrame"):
        columns = _pandas_columns(frame)
        header = [name for name, _ in columns]
        table = table_of(
            header,
            {name: getattr(array(column[:0]).type, "tz", None) for name, column in columns if column.dtype.kind == "M"},
        )
        times = locate(header, {ours: mapping.theirs(ours)[0] for ours in ("time", "label_time")})
        dated = {header[place] for place in times.values()}
        used = {name: _dated(column) if name in dated else column for name, column in columns if name in table.needed}
        spans = (slice(start, start + _ROWS) for start in range(0, len(frame), _ROWS))
        return table, ({name: _pandas_column(column[rows]) for name, column in used.items()} for rows in spans)
    if _is_a(frame, "polars", "DataFrame") or _is_a(frame, "polars", "LazyFrame"):
        header, exact = (schema := frame.collect_schema()).names(), sys.modules["polars"].nth
        table = table_of(
            header, {name: getattr(kind, "time_zone", None) for name, kind in schema.items() if kind.is_temporal()}
        )
        stream = frame.lazy().select(exact([header.index(name) for name in table.needed])).collect()
        return table, _arrow_parts(RecordBatchReader.from_stream(stream), table.needed)
    if not hasattr(frame, "__arrow_c_stream__"):
        raise Unreadable(f"it is a {type(frame).__name__}, and not a path or a pandas, Polars or Arrow table")
    reader = RecordBatchReader.from_stream(frame)
    table = table_of(reader.schema.names, dated_columns(reader.schema))
    return table, _arrow_parts(reader, table.needed)


def _is_a(frame: object, library: str, kind: str) -> bool:
    return library in sys.modules and isinstance(frame, getattr(sys.modules[library], kind))


def _arrow_parts(reader: Any, names: Sequence[str]) -> _Parts:
    from aucwatch.decode.parquet_cells import column_of

    for batch in reader:
        for start in range(0, batch.num_rows, _ROWS):
            yield {name: column_of(batch.column(name).slice(start, _ROWS)) for name in names}


def _pandas_columns(frame: Any) -> list[tuple[str, Any]]:
    """The index counts as columns, under the names that `reset_index` would give, unless a column has the name."""
    columns = [(str(name), column.array) for name, column in frame.items()]
    taken, index = {name for name, _ in columns}, frame.index
    for level, name in enumerate(index.names):
        unnamed = "index" if index.nlevels == 1 else f"level_{level}"
        # A range only numbers the rows, and would have to be written out.
        is_numbering = name is None and _is_a(index, "pandas", "RangeIndex")
        if not is_numbering and (name := unnamed if name is None else str(name)) not in taken:
            columns.append((name, index.get_level_values(level).array))
    return columns


def _dated(column: Any) -> Any:
    return column.to_timestamp() if _is_a(column.dtype, "pandas", "PeriodDtype") else column


def _pandas_column(column: Any) -> Column:
    import pyarrow

    from aucwatch.decode.parquet_cells import column_of

    series = sys.modules["pandas"].Series(column, copy=False)
    try:
        converted = pyarrow.array(series)
    except (pyarrow.ArrowException, OverflowError, TypeError):
        converted = None
    # Arrow has no type for a column of mixed values, and holds periods and intervals as bare numbers.
    if converted is None or isinstance(getattr(converted.type, "value_type", converted.type), pyarrow.ExtensionType):
        return plain_cells([None if gap else cell for cell, gap in zip(series.tolist(), series.isna(), strict=True)])
    return column_of(converted.combine_chunks() if isinstance(converted, pyarrow.ChunkedArray) else converted)
