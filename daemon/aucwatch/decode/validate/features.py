"""Features, and the numbers that are cut into segments. A value that cannot be read is missing, and rejects nothing."""

import re
from typing import Any

import numpy as np

from aucsketch.arrays import Flags, Floats
from aucwatch.config.model import Bins, ModelSettings, Settings
from aucwatch.config.spelling import spell_value
from aucwatch.decode.fields import user_fields
from aucwatch.decode.loops import numbers_in
from aucwatch.decode.numbers import MISSING, number_or_nan
from aucwatch.decode.raw import Column, shown
from aucwatch.decode.validate.faults import Faults, Groups
from aucwatch.decode.validate.texts import UNSAFE, distinct, read_names
from aucwatch.events import FeatureColumn, Texts

_SPELLED = "spelled"
"""The kind of a feature that may be either, and whose numbers may have come as text."""

_LARGE_FLOAT = re.compile(r"-?\d\.\d+e\+\d\d")
"""How `parquet_cells` writes a narrow float that is too large to be exact."""


def read_feature(cells: Column, name: str, groups: Groups, settings: Settings) -> FeatureColumn | None:
    """Each row as its own model declares the feature. None if no model of the batch lists it."""
    undeclared = None if name in user_fields(settings).numeric else _SPELLED
    kinds: dict[str | None, Flags] = {}
    for model, rows in groups:
        for kind in [feature.kind or undeclared for feature in model.features if feature.name == name]:
            kinds[kind] = kinds[kind] | rows if kind in kinds else rows
    columns = [_as_kind(cells, kind, settings.limits.text_bytes) for kind in kinds]
    if len(columns) <= 1:
        return columns[0] if columns else None
    return FeatureColumn.concat(columns)[np.argmax(list(kinds.values()), axis=0) * len(cells) + np.arange(len(cells))]


def read_binned(
    cells: Column, name: str, groups: Groups, shared: Flags, settings: Settings, faults: Faults, notices: list[str]
) -> Texts:
    """A segment that some model cuts into bins. A `shared` label has a value only where all models cut it alike."""
    limit = settings.limits.text_bytes
    ways = {_bins(model, name) for model in settings.every_model if name in model.kept_fields}
    if len(ways) == 1 and (bins := ways.pop()):
        return _cut(cells, bins, limit, notices)
    column = Texts.same(None, len(cells))
    for model, rows in groups:
        if name in model.kept_fields:
            bins, own = _bins(model, name), rows & ~shared
            values = _cut(cells, bins, limit, notices) if bins else read_names(cells, name, limit, faults, own)
            column = values.where(own, column)
    return column


def _bins(model: ModelSettings, name: str) -> Bins | None:
    return next((bins for bins in model.bins if bins.field == name), None)


def _cut(cells: Column, bins: Bins, text_bytes: int, notices: list[str]) -> Texts:
    column = _as_kind(cells, _SPELLED, text_bytes)
    numbers = column.numbers
    if column.texts:
        notices.append(f"a value of the segment {shown(bins.field)} is not a number, so its event is in no bin")
    places = np.where(np.isnan(numbers), 0, np.searchsorted(bins.edges, numbers, side="right") + 1)
    used, codes = np.unique(places, return_inverse=True)
    names = [None, *bins.names]
    return Texts([names[place] for place in used.tolist()], codes.astype(np.int32))


def _as_kind(cells: Column, kind: str | None, text_bytes: int) -> FeatureColumn:
    numbers, counted, others = numbers_in(cells)
    texts = None
    if others:
        values, codes = distinct([None if type(cell) in (int, float) else cell for cell in cells] if counted else cells)
        texts = Texts([_text(value, text_bytes) for value in values], codes)
        numeric = texts.values
        if kind not in ("numeric", _SPELLED):
            numeric = [text if text and "+" in text and _LARGE_FLOAT.fullmatch(text) else None for text in numeric]
        if any(numeric):
            spelled = np.array([number_or_nan(text) if text else np.nan for text in numeric])
            numbers = np.where(np.isnan(numbers), spelled[codes], numbers)
            kept = np.isnan(spelled) & (kind != "numeric")
            texts.values = [text if keep else None for text, keep in zip(texts.values, kept.tolist(), strict=True)]
    if kind == "category" and not np.isnan(numbers).all():
        texts, numbers = _with_numbers(texts, numbers), np.full(len(cells), np.nan)
    return FeatureColumn(numbers, texts if texts and any(texts.values) else None)


def _text(value: Any, text_bytes: int) -> str | None:
    """A value has one spelling, whether it came as JSON or as CSV."""
    if type(value) is bool:
        return str(value).lower()
    if type(value) is not str or len(value) > text_bytes or UNSAFE.search(value):
        return None
    text = spell_value(value)
    return None if not text or text in MISSING or len(text.encode()) > text_bytes else text


def _with_numbers(texts: Texts | None, numbers: Floats) -> Texts:
    """Numbers as categories, in the rows that have no text."""
    values, codes = np.unique(numbers + 0.0, return_inverse=True)
    named = Texts([None if n != n else repr(n).removesuffix(".0") for n in values.tolist()], codes.astype(np.int32))
    return named if texts is None else named.where(~np.isnan(numbers), texts)
