"""Joining the columns of raw batches: `set` values go into the gaps, and a field of several columns becomes one."""

from collections.abc import Iterator, Sequence
from typing import Any

from aucwatch.config.model import Settings
from aucwatch.config.spelling import plain, spelling
from aucwatch.decode.fields import FOLDER_LABEL, FOLDER_TIME, NEEDS_TIMES, SERVED, is_own, part_name
from aucwatch.decode.loops import concat
from aucwatch.decode.raw import Column, Invalid, RawBatch, repeated, shown
from aucwatch.decode.validate.texts import id_of


def gather(raw_batches: list[RawBatch], settings: Settings, live: bool) -> dict[str, Column]:
    if len(raw_batches) == 1:
        return _columns(raw_batches[0], settings, live)
    parts = [(_columns(raw, settings, live), len(raw.lines)) for raw in raw_batches]
    names = dict.fromkeys(name for part, _ in parts for name in part)
    return {name: _concat([part.get(name) or [None] * count for part, count in parts], settings) for name in names}


def _concat(columns: list[Column], settings: Settings) -> Column:
    joined = [column for column in columns if isinstance(column, Parts)]
    if len(joined) < len(columns) or len({each.names for each in joined}) != 1:
        return concat(columns)
    parts = [concat(list(alike)) for alike in zip(*(each.parts for each in joined), strict=True)]
    return Parts(joined[0].ours, joined[0].names, parts, settings)


def _columns(raw: RawBatch, settings: Settings, live: bool) -> dict[str, Column]:
    mapping = raw.mapping
    if not (mapping.fill or mapping.further or "predicted" in mapping.fields):
        return raw.columns
    columns, count = dict(raw.columns), len(raw.lines)
    for name, value in sorted(mapping.fill.items(), key=lambda item: item[0] == "label"):  # After the score.
        # Dated at midnight, today's events would miss a short time window, and their waits would end early.
        if name in (FOLDER_TIME, NEEDS_TIMES) or (name == "time" and live and FOLDER_TIME in mapping.fill):
            continue
        values = repeated(value, count, settings.limits.text_bytes)
        if name == "label" and "score" in columns:
            values = [value if score is None or score == "" else None for score in columns["score"]]
        name = "label" if name == FOLDER_LABEL else name
        if name in columns:
            values = [new if old is None or old == "" else old for old, new in zip(columns[name], values, strict=True)]
        columns[name] = values

    nothing = [None] * count
    # A model server's reply has an id and a score of its own, whatever the mapping says of plain events.
    served = columns.get(SERVED, nothing)
    for ours in mapping.further:
        names = mapping.theirs(ours)
        parts = [columns.pop(part_name(ours, place), nothing) for place in range(len(names))]
        columns[ours] = joined = Parts(ours, names, parts, settings)
        if ours == "id" or SERVED in columns:
            columns[ours] = [first if own else cell for own, first, cell in zip(served, parts[0], joined, strict=True)]
    if "predicted" in mapping.fields and is_own("predicted", settings):
        theirs, cells = mapping.fields["predicted"], columns.get("predicted", nothing)
        fault = Invalid(f"the event has no predicted class ({shown(theirs)}), which its score needs")
        if plain(theirs) == plain(mapping.theirs("label")[0]):
            fault = Invalid(f"the predicted class and the label are both read from {shown(theirs)}; give each its own")
            cells = [cell if own else None for own, cell in zip(served, cells, strict=True)]
        both = zip(served, cells, strict=True)
        columns["predicted"] = [fault if not own and (cell is None or cell == "") else cell for own, cell in both]
    return columns


class Parts(Sequence[Any]):
    """A column of ids, or of a score for each class, that is made of several columns."""

    def __init__(self, ours: str, names: tuple[str, ...], parts: list[Column], settings: Settings) -> None:
        self.ours, self.names, self.parts = ours, names, parts
        # Columns that are named after the classes go by name, whatever their order.
        spelled = set(map(spelling, names))
        self.by_name = any(spelled == set(map(spelling, model.classes or ())) for model in settings.every_model)

    def __len__(self) -> int:
        return len(self.parts[0])

    def __iter__(self) -> Iterator[Any]:
        return map(self._joined, map(list, zip(*self.parts, strict=True)))

    def __getitem__(self, row: Any) -> Any:
        return self._joined([part[row] for part in self.parts])

    def _joined(self, cells: Column) -> Any:
        if self.ours == "id":
            try:
                cells = [None if cell is None else id_of(cell) for cell in cells]
            except ValueError as error:
                return Invalid(str(error))
        if None in cells or "" in cells:
            gaps = [name for name, cell in zip(self.names, cells, strict=True) if cell is None or cell == ""]
            return None if len(gaps) == len(cells) else Invalid(f"the {self.ours} lacks its part {shown(gaps[0])}")
        if self.ours == "id":
            return "|".join(map(_id_part, cells))
        return dict(zip(self.names, cells, strict=True)) if self.by_name else cells


def _id_part(text: str) -> str:
    """The client joins the parts of a tuple alike."""
    return text.replace("\\", "\\\\").replace("|", "\\|")
