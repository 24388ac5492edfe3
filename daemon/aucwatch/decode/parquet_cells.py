"""Arrow columns as the values that JSON could hold, each as the same table's CSV would spell it."""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise, repeat
from typing import Any

import numpy as np
import pyarrow
from pyarrow import types

from aucwatch.decode.loops import wrap_numbers, wrap_texts
from aucwatch.decode.paths import Nested, unnested
from aucwatch.decode.raw import Cells, Column
from aucwatch.decode.table import plain_cells


class _Structs(Nested):
    def __init__(self, column: Any) -> None:
        self._column = column

    def field(self, path: str) -> Column | None:
        fields = dict(zip((each.name for each in self._column.type), self._column.flatten(), strict=True))
        if path in fields:
            return unnested(column_of(fields[path]))
        step, _, rest = path.partition(".")
        return _Structs(fields[step]).field(rest) if step in fields and types.is_struct(fields[step].type) else None

    @cached_property
    def _cells(self) -> Cells:
        return cells_of(self._column)

    def __len__(self) -> int:
        return len(self._column)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._cells)

    def __getitem__(self, row: Any) -> Any:
        """For a look at one row, as for a message. A damaged field that nobody reads must not stop that."""
        try:
            return cells_of(self._column.slice(range(len(self))[row], 1))[0]
        except (pyarrow.ArrowException, ValueError, OverflowError):
            return {}


def column_of(column: Any, in_utc: bool = False) -> Column:
    """As `cells_of`, but a full column of numbers, texts or times gets no object for a cell."""
    kind = column.type
    if types.is_struct(kind) and kind.num_fields:
        return _Structs(column)
    if column.null_count or not len(column):
        return cells_of(column, in_utc)
    if types.is_float64(kind) or (types.is_integer(kind) and not types.is_uint64(kind)):
        return wrap_numbers(_numbers(column))
    if types.is_timestamp(kind) or types.is_date(kind):
        column = _written(column, in_utc)
    elif not _is_text(kind):
        return cells_of(column, in_utc)
    column = column.cast(pyarrow.large_string())
    column.validate(full=True)
    _, offsets, data = column.buffers()
    edges = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
    return wrap_texts(data[edges[0] : edges[-1]].to_pybytes() if data else b"", edges - edges[0])


def cells_of(column: Any, in_utc: bool = False) -> Cells:
    """Nested columns are taken apart here, since pyarrow's own conversion of them needs pandas for some types."""
    kind = column.type
    if types.is_dictionary(kind):
        values = column.dictionary
        # Polars keeps its categories as views, which pyarrow cannot take from.
        values = values.cast(pyarrow.large_string()) if types.is_string_view(values.type) else values
        return cells_of(values.take(column.indices))
    if types.is_struct(kind):
        names = [field.name for field in kind]
        rows = zip(*map(cells_of, column.flatten()), strict=True)
        return _with_nulls(column, list(map(dict, map(zip, repeat(names), rows))))
    if types.is_map(kind):
        keys, items = cells_of(column.keys), cells_of(column.items)
        spans = (slice(*ends) for ends in pairwise(column.offsets.to_pylist()))
        return _with_nulls(column, [dict(zip(map(str, keys[at]), items[at], strict=True)) for at in spans])
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        values = cells_of(column.flatten())
        ends = accumulate((length or 0 for length in _lengths(column)), initial=0)
        return _with_nulls(column, [values[start:stop] for start, stop in pairwise(ends)])
    return _flat_cells(column, in_utc)


def _written(times: Any, in_utc: bool) -> Any:
    if not types.is_timestamp(times.type):
        return times.cast(pyarrow.string())
    # A column with a zone is stored in UTC.
    texts = times.cast(pyarrow.timestamp("us"), safe=False).cast(pyarrow.string())
    from pyarrow.compute import binary_replace_slice  # Slow to import.

    return binary_replace_slice(texts, 99, 99, "Z") if in_utc or times.type.tz else texts


def _is_text(kind: Any) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def _flat_cells(column: Any, in_utc: bool) -> Cells:
    kind = column.type
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind):
        column = _written(column, in_utc)
    elif types.is_duration(kind):
        column = column.cast(pyarrow.int64())
    elif types.is_float32(kind) or types.is_float16(kind):
        return _narrow_floats(column)
    if (types.is_floating(kind) or types.is_integer(kind)) and not column.null_count:
        return _numbers(column).tolist()  # type: ignore[no-any-return]
    cells: Cells = column.to_pylist()
    return cells if _is_text(column.type) or types.is_primitive(column.type) else plain_cells(cells)


def _narrow_floats(column: Any) -> Cells:
    """As they are printed: widened, 0.7 would be 0.699999988 and fall below a threshold of 0.7.

    Those too large to tell whole numbers apart stay text, such as 1.6777216e+07, which is refused as an id.
    """
    narrow = _numbers(column)
    if types.is_float32(column.type):
        cells: Cells = _numbers(column.cast(pyarrow.string()).cast(pyarrow.float64())).tolist()
    else:
        cells = narrow.astype(str).astype(float).tolist()
    for row in np.flatnonzero(np.isfinite(narrow) & (abs(narrow) >= 2 ** (np.finfo(narrow.dtype).nmant + 1))).tolist():
        cells[row] = np.format_float_scientific(narrow[row], trim="0")
    return _with_nulls(column, cells)


def _numbers(column: Any) -> Any:
    """A null reads as any number. pyarrow's own `to_numpy` would import pandas, which takes longer than most files."""
    kind = column.type
    letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
    return np.frombuffer(column.buffers()[1] or b"", f"{letter}{kind.byte_width}", column.offset + len(column))[
        column.offset :
    ]


def _lengths(column: Any) -> list[int | None]:
    if types.is_fixed_size_list(column.type):
        return _with_nulls(column, [column.type.list_size] * len(column))
    return column.value_lengths().to_pylist()  # type: ignore[no-any-return]


def _with_nulls(column: Any, cells: Cells) -> Cells:
    if not column.null_count:
        return cells
    return [cell if valid else None for cell, valid in zip(cells, column.is_valid().to_pylist(), strict=True)]


def dated_columns(schema: Any) -> dict[str, str | None]:
    """Each with its zone."""
    dated = (field for field in schema if types.is_timestamp(field.type) or types.is_date(field.type))
    return {field.name: getattr(field.type, "tz", None) for field in dated}
