"""Paths into nested values: `reply.p`, `probabilities.1`, and `data.*.score`, which makes a row of each element."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from aucwatch.decode.fields import CLASS_NAMES
from aucwatch.decode.loops import types_in
from aucwatch.decode.raw import Cells, Column, RawBatch, repeated
from aucwatch.events import Reason

Starts = Mapping[str, tuple[Any, str]]
"""For each of our fields, a value and the path that leads on from it."""

_LONGEST_VECTOR = 1000


class Nested(Sequence[Any]):
    """A column of objects whose fields are columns, so that a path to one needs no object for each row."""

    @abstractmethod
    def field(self, path: str) -> Column | None:
        """None if the path is not one of plain fields."""


def unnested(cells: Column) -> Column:
    return list(cells) if isinstance(cells, Nested) else cells


def unquoted(value: Any) -> Any:
    """The object or list that a text holds as JSON. Any other value stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return msgspec.json.decode(value)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            pass
    return value


def opened(value: Any) -> Any:
    """`unquoted`, and a vector of Spark's as the list that it stands for."""
    if not is_vector(value := unquoted(value)):
        return value
    values, size, indices = value["values"], value.get("size"), value.get("indices")
    if value["type"] == 1:
        return values
    sound = type(size) is int and size <= _LONGEST_VECTOR and isinstance(indices, list) and len(indices) == len(values)
    if not sound or not all(type(index) is int for index in indices):
        return value
    sparse = dict(zip(indices, values, strict=True))
    return [sparse.get(index, 0.0) for index in range(size)]


def is_vector(value: Any) -> bool:
    return (
        type(value) is dict
        and value.get("type") in (0, 1)
        and isinstance(value.get("values"), list)
        and value.keys() <= {"type", "size", "indices", "values"}
    )


def dig(value: Any, path: str) -> Any:
    """Follow a dotted path into objects, lists and JSON held as text. A key that itself holds the dots comes first."""
    while True:
        if type(value) is str:
            value = unquoted(value)
        if isinstance(value, dict) and path in value:
            return value[path]
        step, dot, path = path.partition(".")
        if isinstance(value, dict) and step.isdecimal():
            value = opened(value)
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and len(step) < 10 and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
        if not dot:
            return value


def dig_columns(parents: Mapping[str, Column], paths: Mapping[str, str]) -> dict[str, Column]:
    """`dig` for each of our fields, in its column. JSON held as text is read once, however many fields lie in it."""
    found: dict[str, Column] = {}
    read: dict[int, Column] = {}
    for ours, path in paths.items():
        if id(cells := parents[ours]) not in read:
            has_texts = not isinstance(cells, Nested) and str in types_in(cells)
            read[id(cells)] = list(map(unquoted, cells)) if has_texts else cells
        cells = read[id(cells)]
        if ours not in CLASS_NAMES or _has_lists(found.get("score", [])) or (cells and dig(cells[0], path) is not None):
            found[ours] = (isinstance(cells, Nested) and cells.field(path)) or [dig(cell, path) for cell in cells]
    return found


def _has_lists(scores: Column) -> bool:
    """Class names are worth looking for only then."""
    return not types_in(scores).isdisjoint((list, str))


def has_key(value: Any, path: str) -> bool:
    """Whether a path ends at a key, even one that holds null."""
    above, _, last = path.rpartition(".")
    places = ((unquoted(value), path), (unquoted(dig(value, above)), last))
    return any(isinstance(parent, dict) and key in parent for parent, key in places)


def stars(path: str) -> int:
    return path.split(".").count("*")


def spread(starts: Starts, text_bytes: int) -> dict[str, Cells]:
    """The columns of a record whose paths have a `*`. Empty if it has no rows, and a ValueError if its lists differ."""
    rows = list(_rows({ours: start for ours, start in starts.items() if ours not in CLASS_NAMES}))
    if _has_lists([row.get("score") for row in rows]):
        rows = list(_rows(starts))
    columns = {ours: [row.get(ours) for row in rows] for ours in dict.fromkeys(name for row in rows for name in row)}
    if rows and not columns:
        return {"score": [None] * len(rows)}  # To be rejected, rather than lost.
    depths = {ours: stars(path) for ours, (_, path) in starts.items()}
    apart = max(depth for ours, depth in depths.items() if ours.partition("=")[0] in ("id", "model", "version"))
    for ours in columns.keys() & {name for name in depths if name.partition("=")[0] == "id"}:
        columns[ours] = [repeated(cell, 1, text_bytes)[0] for cell in columns[ours]]
    if len(rows) > 1 and "id" in columns and apart < max(depths.values()):
        # Rows under one id would be taken for repeats, so they are numbered as those of a model server's reply are.
        columns["id"] = _numbered(columns["id"])
    return columns


def _numbered(ids: Cells) -> Cells:
    seen: dict[str, int] = {}
    numbered = []
    for cell in ids:
        if type(cell) in (str, int) and (text := str(cell)):
            seen[text] = seen.get(text, -1) + 1
            cell = f"{text}:{seen[text]}"
        numbered.append(cell)
    return numbered


def _rows(starts: Starts) -> Iterator[dict[str, Any]]:
    shared, lists = {}, {}
    for ours, (value, path) in starts.items():
        above, star, below = f".{path}.".partition(".*.")
        if star and isinstance(value, dict) and path in value:
            star = ""  # A key that is itself named so.
        head = above[1:] if star else path
        found = dig(value, head) if head else value
        if star:
            if isinstance(found := unquoted(found), list):
                lists[ours] = found, below[:-1]
        elif found is not None:
            shared[ours] = found
        elif ours == "label" and path and has_key(value, path):
            shared[ours] = ""
    lengths = {ours: len(elements) for ours, (elements, _) in lists.items()}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{count:,} for {ours.partition('=')[0]}" for ours, count in lengths.items())
        raise ValueError(f"the lists that * stands for differ in length: {counts}")
    if not lists:
        yield shared
    for index in range(max(lengths.values(), default=0)):
        for row in _rows({ours: (elements[index], below) for ours, (elements, below) in lists.items()}):
            yield shared | row


def add_columns(
    raw: RawBatch, lines: Sequence[int], columns: Mapping[str, Column], paths: Mapping[str, str], text_bytes: int
) -> None:
    """Add the rows of a table. `paths` has the fields that lie deeper within their column's cells."""
    if not any(map(stars, paths.values())):
        found = dig_columns(columns, paths)
        if "label" in found and ("replace" in columns or "replace" in raw.mapping.fill):
            both = zip(found["label"], columns["label"], strict=True)
            found["label"] = ["" if label is None and has_key(cell, paths["label"]) else label for label, cell in both]
        kept = {ours: cells for ours, cells in found.items() if cells.count(None) < len(cells)}
        raw.extend(lines, {ours: unnested(cells) for ours, cells in columns.items() if ours not in paths} | kept)
        return
    columns = {ours: unnested(cells) for ours, cells in columns.items()}
    for row, line in enumerate(lines):
        starts = {"id": (None, "")} | {ours: (cells[row], paths.get(ours, "")) for ours, cells in columns.items()}
        try:
            raw.add_rows(line, spread(starts, text_bytes))
        except ValueError as error:
            raw.reject(line, Reason.BAD_SYNTAX, str(error))
