"""Scores and weights."""

from functools import partial
from typing import Any

import msgspec
import numpy as np

from aucsketch.arrays import Flags, Floats
from aucwatch.config.spelling import spelling
from aucwatch.decode.loops import numbers_in
from aucwatch.decode.numbers import finite
from aucwatch.decode.raw import Column, Invalid, listed, shown
from aucwatch.decode.validate.faults import Faults, Groups, attempt, complaint
from aucwatch.events import Reason

_LIGHTEST, _HEAVIEST = 1e-30, 1e30


def read_scores(cells: Column, rows: Flags, faults: Faults) -> Floats:
    """The scores of the rows whose model is binary. All others are NaN."""
    return _read_numbers(cells, rows, _score, Reason.BAD_SCORE, faults) + 0.0  # Adding zero turns -0.0 into 0.0.


def find_unscored(score: Floats, class_scores: list[list[float] | None] | None, groups: Groups) -> Flags | None:
    """The rows whose score, or whose every class score, is an `ignored_score`."""
    found = []
    for model, rows in groups:
        if model.ignored_score and not model.classes:
            found.append(rows & np.isin(score, model.ignored_score))
        elif model.ignored_score and class_scores:
            codes = set(model.ignored_score)
            found.append(rows & [bool(scores and codes.issuperset(scores)) for scores in class_scores])
    return np.any(found, axis=0) if found and np.any(found) else None


def read_weights(cells: Column, rows: Flags, faults: Faults) -> Floats:
    weights = _read_numbers(cells, rows, partial(finite, field="weight"), Reason.BAD_WEIGHT, faults)
    faults.add(
        (weights < _LIGHTEST) | (weights > _HEAVIEST),
        Reason.BAD_WEIGHT,
        lambda row: f"weight {shown(cells[row])} is not between {_LIGHTEST:g} and {_HEAVIEST:g}",
    )
    return weights


def _score(cell: Any) -> float:
    if isinstance(cell, list | dict):
        raise ValueError(
            f"score is {shown(cell)}; set `classes` for a multiclass model, "
            "or pick one value with a path such as `fields: {score: score.1}`. "
            'If it is a whole column, write one object for each row (in pandas, orient="records")'
        )
    return finite(cell, "score")


def _read_numbers(cells: Column, rows: Flags, parse: Any, reason: Reason, faults: Faults) -> Floats:
    numbers, counted, others = numbers_in(cells)
    odd = np.isnan(numbers)
    if np.count_nonzero(odd) > len(cells) - counted - others:
        rest = np.flatnonzero(odd & rows)
        failed = np.zeros(len(cells), np.bool_)
        numbers[rest], failed[rest] = attempt([cells[row] for row in rest.tolist()], parse)
        faults.add(failed, reason, complaint(cells, parse))
    return np.where(rows, numbers, np.nan)


def read_class_scores(
    cells: Column, rows: Flags, classes: tuple[str, ...], faults: Faults, into: list[list[float] | None]
) -> Flags:
    """Put the scores of one multiclass model's rows into a column, and flag the rows that have some."""
    parse = partial(_class_scores, classes=classes, keys=list(map(spelling, classes)))
    picked = np.flatnonzero(rows).tolist()
    failed, scored = np.zeros((2, len(cells)), np.bool_)
    values, failed[picked] = attempt([cells[row] for row in picked], parse)
    faults.add(failed, Reason.BAD_SCORE, complaint(cells, parse))
    for row, scores in zip(picked, values, strict=True):
        into[row] = scores
    scored[picked] = list(map(bool, values))
    return scored


def _class_scores(cell: Any, classes: tuple[str, ...], keys: list[str]) -> list[float]:
    if isinstance(cell, Invalid):
        raise ValueError(cell.message)
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        try:
            cell = msgspec.json.decode(cell)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise ValueError(f"score {shown(cell)} is not a JSON list or object") from None
    if isinstance(cell, dict):
        by_class = {spelling(name): score for name, score in cell.items()}
        if len(cell) != len(keys) or by_class.keys() != set(keys):
            raise ValueError(f"score has the keys {listed(cell)}, but `classes` is {listed(classes)}")
        cell = [by_class[key] for key in keys]
    if not isinstance(cell, list) or len(cell) != len(keys):
        found = f"has {len(cell)} values" if isinstance(cell, list) else f"is {shown(cell)}"
        raise ValueError(f"score {found}, but needs one number for each of the {len(keys)} `classes`")
    return [finite(score, "score") + 0.0 for score in cell]
