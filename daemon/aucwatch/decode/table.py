"""Tables whose cells have types, as Parquet files and databases give them."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.config.spelling import spell_bytes
from aucwatch.decode.fields import TIME_NAME, TIMESTAMP, enough, is_own, lacking, locate_paths, overlooked, wanted
from aucwatch.decode.paths import add_columns
from aucwatch.decode.raw import Cells, Column, RawBatch, Unreadable
from aucwatch.decode.validate.texts import UNSAFE

_PLAIN = {type(None), str, int, float, bool}
_BYTES = bytes | bytearray | memoryview


class Table:
    def __init__(
        self,
        header: Sequence[str],
        mapping: FieldMapping,
        settings: Settings,
        dated: Mapping[str, str | None] | None = None,
    ) -> None:
        """`dated` has the columns whose type is a date or a time, each with its zone."""
        dated = dated or {}
        self._header, self._mapping, self._settings = header, mapping, settings
        self._places, self._paths = locate_paths(header, wanted(mapping, settings))
        if not enough(self._places, mapping.fill):
            raise Unreadable(f"there is {lacking(self._places, mapping, 'column', header)}")
        place = self._places.get("time", self._places.get(TIMESTAMP))
        self._zone = None if place is None else dated.get(header[place])
        needed = [header[place] for place in self._places.values()]
        if not self._places.keys() & {"time", "label_time"} and not self._places.keys() >= {"score", "label"}:
            needed += [name for name in header if (name in dated or TIME_NAME.search(name)) and header.count(name) == 1]
        self.needed = list(dict.fromkeys(needed))
        """The columns that are read, and any that may hold the times that its events lack."""

    def raw_batch(self, lines: Sequence[int], theirs: Mapping[str, Column]) -> RawBatch:
        header, mapping, places = self._header, self._mapping, self._places
        raw = RawBatch(mapping, names=header, notices=overlooked(header, places, mapping), zone=self._zone)
        raw.event_at = lambda line: {name: cells[lines.index(line)] for name, cells in theirs.items()}
        columns = {ours: theirs[header[place]] for ours, place in places.items()}
        replaces = is_own("replace", self._settings) and ("replace" in places or "replace" in mapping.fill)
        if replaces and "label" in columns and "label" not in self._paths:
            columns["label"] = ["" if cell is None else cell for cell in columns["label"]]
        add_columns(raw, lines, columns, self._paths, self._settings.limits.text_bytes)
        return raw


def plain_cells(cells: Cells) -> Cells:
    """As values that JSON could hold."""
    if _PLAIN.issuperset(map(type, cells)):
        return cells
    # Some writers keep text as bytes, and a few random bytes can look like text, so the column as a whole decides.
    texts = [_is_text(bytes(cell)) for cell in cells if isinstance(cell, _BYTES)]
    if texts and 2 * sum(texts) <= len(texts):
        cells = [spell_bytes(bytes(cell)) if isinstance(cell, _BYTES) else cell for cell in cells]
    return list(map(_plain, cells))


def _is_text(data: bytes) -> bool:
    return not UNSAFE.search(data.decode(errors="surrogateescape"))


def _plain(cell: Any) -> Any:
    if type(cell) in _PLAIN:
        return cell
    if isinstance(cell, Decimal):
        # A whole one keeps every digit, which matters for ids.
        return int(cell) if cell.is_finite() and cell == cell.to_integral_value() else float(cell)
    if isinstance(cell, datetime) and cell.tzinfo:
        return str(cell.astimezone(UTC))
    if isinstance(cell, list):
        return list(map(_plain, cell))
    if isinstance(cell, dict):
        return {str(name): _plain(value) for name, value in cell.items()}
    return bytes(cell).decode(errors="surrogateescape") if isinstance(cell, _BYTES) else str(cell)
