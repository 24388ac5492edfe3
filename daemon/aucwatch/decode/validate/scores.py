"""Scores and weights."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from aucsketch.arrays import Flags, Floats
from aucwatch.config.model import ModelSettings
from aucwatch.config.spelling import spelling
from aucwatch.decode.classes import Named, by_class, named_score, names_in, row_by_class
from aucwatch.decode.fields import CLASS_NAMES
from aucwatch.decode.loops import numbers_in, types_in
from aucwatch.decode.numbers import finite, number_or_nan
from aucwatch.decode.paths import is_vector, opened, unquoted
from aucwatch.decode.raw import Column, Invalid, as_options, listed, shown
from aucwatch.decode.validate.faults import Faults, Groups, attempt, complaint
from aucwatch.decode.validate.fill import Parts
from aucwatch.decode.validate.predicted import is_high_class
from aucwatch.decode.validate.texts import WHOLE_COLUMN
from aucwatch.events import Reason

_LIGHTEST, _HEAVIEST = 1e-30, 1e30
_SAMPLE = 50
_CHANGING_ORDER = (
    "the score is taken from one position of a list whose classes change places from row to row. "
    "Leave the position out of its path, and the positive class is found by name"
)


def read_scores(
    columns: Mapping[str, Column], field: str, groups: Groups, faults: Faults, notices: list[str]
) -> tuple[Floats, Floats | None]:
    """`Batch.score` and `Batch.class_scores`. `field` is the score's name in the input, for advice."""
    cells, names = columns["score"], [columns[name] for name in CLASS_NAMES if name in columns]
    if field.rpartition(".")[2].isdecimal() and any(map(_changes_order, names)):
        notices.append(_CHANGING_ORDER)
    if names and not isinstance(cells, Parts) and not types_in(cells).isdisjoint((list, dict, str)):
        cells = [_with_names(*row) for row in zip(cells, *names, strict=True)]
    score, class_scores = np.full(len(cells), np.nan), None
    for model, rows in groups:
        if model.classes:
            if class_scores is None:
                class_scores = np.full((len(cells), max(len(each.classes or ()) for each, _ in groups)), np.nan)
            found = _read_class_scores(cells, rows, model.classes, faults)
            class_scores[rows, : len(model.classes)] = found + 0.0  # Adding zero turns -0.0 into 0.0.
            score[rows] = np.where(np.isnan(found[:, 0]), np.nan, 0.0)
        else:
            cells = list(cells) if isinstance(cells, Parts) else cells
            parse = partial(_score, model=model, column=_ListsOrObjects(cells, field))
            np.add(_read_numbers(cells, rows, parse, Reason.BAD_SCORE, faults), 0.0, out=score, where=rows)
    return score, None if class_scores is None or np.isnan(class_scores[:, 0]).all() else class_scores


def _changes_order(names: Column) -> bool:
    return len({tuple(found) for found in map(names_in, names[:_SAMPLE]) if len(found) > 1}) > 1


def _with_names(cell: Any, *beside: Any) -> Any:
    """One name beside one score may as well be the truth."""
    named = by_class(cell, *beside)
    return named if named and len(named) > 1 else cell


def find_unscored(score: Floats, class_scores: Floats | None, groups: Groups) -> Flags | None:
    """The rows whose score, or whose every class score, is an `ignored_score`."""
    found = []
    for model, rows in groups:
        if model.ignored_score and not model.classes:
            found.append(rows & np.isin(score, model.ignored_score))
        elif model.ignored_score and model.classes and class_scores is not None:
            found.append(rows & np.isin(class_scores[:, : len(model.classes)], model.ignored_score).all(axis=1))
    return np.any(found, axis=0) if found and np.any(found) else None


def read_weights(cells: Column, rows: Flags, faults: Faults) -> Floats:
    weights = _read_numbers(cells, rows, partial(finite, field="weight"), Reason.BAD_WEIGHT, faults)
    faults.add(
        (weights < _LIGHTEST) | (weights > _HEAVIEST),
        Reason.BAD_WEIGHT,
        lambda row: f"weight {shown(cells[row])} is not between {_LIGHTEST:g} and {_HEAVIEST:g}",
    )
    return weights


def _unpacked(cell: Any) -> Any:
    """A number, a list of scores, or an object of scores by class, out of whatever holds them."""
    cell = opened(cell)
    if named := row_by_class(cell, named_score(cell) if isinstance(cell, dict) else cell):
        return named
    while isinstance(cell, list) and len(cell) == 1:
        cell = cell[0]
    return cell


def _score(cell: Any, model: ModelSettings, column: "_ListsOrObjects") -> float:
    """That of a binary model."""
    scores = _unpacked(cell)
    if isinstance(scores, Named) or (isinstance(scores, dict) and is_by_class(scores, model)):
        return _high_class_score({name: finite(each, "score") for name, each in scores.items()}, model)
    if isinstance(scores, list) and len(scores) == 2 and is_vector(unquoted(cell)):  # Spark's are in the labels' order.
        scores = dict(zip("01", scores, strict=True))
        if is_by_class(scores, ModelSettings()):
            return finite(scores["1"], "score")
        scores = list(scores.values())
    if isinstance(scores, list | dict):
        raise ValueError(f"score is {shown(scores)}; {column.advice}")
    return finite(scores, "score")


def _known_classes(names: Iterable[str], model: ModelSettings) -> dict[str, bool]:
    """Each with whether high scores point to it."""
    high = {}
    for name in names:
        with suppress(ValueError):
            high[name] = is_high_class(name, model)
    return high


def is_by_class(scores: dict[str, Any], model: ModelSettings) -> bool:
    """Keys that are numbers may as well be those of rows."""
    total = sum(map(number_or_nan, scores.values()))
    if all(map(str.isdecimal, scores)) and not abs(total - 1) < 0.011:
        return False
    return total == total and any(_known_classes(scores, model).values())


def _high_class_score(scores: dict[str, float], model: ModelSettings) -> float:
    high = _known_classes(scores, model)
    if not all(0 <= score <= 1 for score in scores.values()) and not abs(sum(scores.values()) - 100) < 1.1:
        raise ValueError(
            f"the scores of {listed(scores)} are not probabilities, so none ranks alone; send probabilities or, for "
            "two logits on /v1/kserve, take their difference with ?column=POSITIVE-NEGATIVE, by those classes' names"
        )
    if any(high.values()):
        return sum(score for name, score in scores.items() if high.get(name))
    if high and len(scores) == 1:  # Only the best class is listed.
        return round(1 - sum(scores.values()), 15)
    raise ValueError(
        f"the score is for the classes {listed(scores)}, and none of them is a positive_label; add the positive one "
        "to positive_label, or set `classes` for a multiclass model"
    )


@dataclass
class _ListsOrObjects:
    cells: Column
    field: str

    @cached_property
    def advice(self) -> str:
        return _advice(self.cells, self.field)


def _advice(cells: Column, field: str) -> str:
    """How to get one number out of the lists or objects of a column."""
    sample = [cell for cell in map(opened, cells[:_SAMPLE]) if isinstance(cell, list | dict)] or [[]]
    first, path = sample[0], field if field.isprintable() else "score"
    if isinstance(first, dict):
        key = next((key for key, cell in first.items() if cell is named_score(first) and key.isprintable()), "KEY")
        return (
            "set `classes` for a multiclass model, or pick one value with a path, as in "
            f"{as_options('score', f'{path}.{key}')}. {WHOLE_COLUMN}"
        )
    while len(first) == 1 and isinstance(first[0], list):
        first, path = first[0], f"{path}.0"
    rows = [list(map(number_or_nan, row)) for row in map(_unpacked, sample) if isinstance(row, list)]
    if len(rows) >= 10 and all(a >= b for row in rows for a, b in pairwise(row)):
        return (
            "the lists seem to be sorted by score, so a position is no class. "
            "Put the names of their classes beside them, in a list `labels`"
        )
    return (
        "set `classes` for a multiclass model. If the positive class is always the second, pick it with "
        f"{as_options('score', f'{path}.1')}. If the list is sorted by score, put the names of its "
        "classes beside it, in a list `labels`"
    )


def _read_numbers(cells: Column, rows: Flags, parse: Any, reason: Reason, faults: Faults) -> Floats:
    numbers, counted, others = numbers_in(cells)
    odd = np.isnan(numbers)
    if np.count_nonzero(odd) > len(cells) - counted - others:
        rest = np.flatnonzero(odd & rows)
        failed = np.zeros(len(cells), np.bool_)
        numbers[rest], failed[rest] = attempt([cells[row] for row in rest.tolist()], parse)
        faults.add(failed, reason, complaint(cells, parse))
    return np.where(rows, numbers, np.nan)


def _read_class_scores(cells: Column, rows: Flags, classes: tuple[str, ...], faults: Faults) -> Floats:
    """For each flagged row, its scores in the order of `classes`, or NaN throughout."""
    keys, picked = list(map(spelling, classes)), np.flatnonzero(rows)
    scores = _plain_class_scores(cells, keys)[picked]
    if len(odd := np.flatnonzero(np.isnan(scores).any(axis=1))):
        parse, failed = partial(_class_scores, classes=classes, keys=keys), np.zeros(len(cells), np.bool_)
        values, failed[picked[odd]] = attempt([cells[row] for row in picked[odd].tolist()], parse)
        faults.add(failed, Reason.BAD_SCORE, complaint(cells, parse))
        scores[odd] = [each or [np.nan] * len(keys) for each in values]
    return scores


def _plain_class_scores(cells: Column, keys: list[str]) -> Floats:
    """All at once, from a column for each class or from lists of numbers. NaN leaves a row to `_class_scores`."""
    if not isinstance(cells, Parts):
        gap = [None] * len(keys)
        lists = [cell if type(cell) is list and len(cell) == len(keys) else gap for cell in cells]
        return numbers_in(list(chain.from_iterable(lists)))[0].reshape(len(cells), len(keys))
    names = list(map(spelling, cells.names)) if cells.by_name else keys
    if sorted(names) != sorted(keys) or len(cells.parts) != len(keys):
        return np.full((len(cells), len(keys)), np.nan)
    return np.column_stack([numbers_in(cells.parts[names.index(key)])[0] for key in keys])


def _class_scores(cell: Any, classes: tuple[str, ...], keys: list[str]) -> list[float]:
    if isinstance(cell, Invalid):
        raise ValueError(cell.message)
    if isinstance(cell := _unpacked(cell), str) and cell.lstrip().startswith(("[", "{")):
        raise ValueError(f"score {shown(cell)} is not a JSON list or object")
    if isinstance(cell, dict):
        named = {spelling(name): score for name, score in cell.items()}
        if len(cell) != len(keys) or named.keys() != set(keys):
            raise ValueError(f"score has the keys {listed(cell)}, but `classes` is {listed(classes)}")
        cell = [named[key] for key in keys]
    if not isinstance(cell, list) or len(cell) != len(keys):
        found = f"has {len(cell)} values" if isinstance(cell, list) else f"is {shown(cell)}"
        raise ValueError(f"score {found}, but needs one number for each of the {len(keys)} `classes`")
    return [finite(score, "score") for score in cell]
