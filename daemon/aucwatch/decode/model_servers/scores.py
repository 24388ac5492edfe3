"""Which number of a reply's row is the score."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from aucwatch.config.model import ModelSettings
from aucwatch.config.spelling import plain
from aucwatch.decode.classes import SCORE_NAMES, named_score, names_in, row_by_class
from aucwatch.decode.fields import NAMES_KEYS
from aucwatch.decode.numbers import number_or_nan
from aucwatch.decode.paths import dig, unquoted
from aucwatch.decode.raw import Cells, Invalid, listed, shown
from aucwatch.decode.validate.predicted import NEEDS_PREDICTED, is_high_class
from aucwatch.decode.validate.scores import is_by_class

DIFFERENCE = re.compile(r"(\d{1,4})-(\d{1,4})")
_CLASS_NAMES = ("predicted_label", "predicted_class", "predicted", "prediction", "predictions", "label", "class")
_ROWS_FOR_A_HINT = 100
_TWO_NUMBERS = Invalid(
    "the row has two numbers that are not the probabilities of two classes. For two logits, take their difference "
    'with ?column=1-0; or choose one with ?column=0 or 1. For files and Kafka, write `fields: {score: "1-0"}` or so'
)
_NAMES_OR_PREDICTED = Invalid(
    "the classes beside the rows may name the columns, or be each row's predicted class. Choose the score's position "
    "with ?column=, or list the names in each row"
)


class Choice(NamedTuple):
    """What the user has said about the rows."""

    output: str | None = None
    column: str | None = None
    predicted: str | None = None


def v1_predictions(reply: dict[str, Any]) -> dict[str, Any]:
    """TensorFlow Serving's other replies, with their rows under `predictions`. Any other reply stays as it is."""
    if "predictions" in reply or "inputs" in reply:
        return reply
    rows = reply.get("outputs", reply.get("results"))
    if isinstance(rows, dict) and all(isinstance(column, list) for column in rows.values()):
        if len(set(map(len, rows.values()))) > 1:
            raise ValueError(f"the outputs {listed(rows)} differ in length, so they make no rows")
        rows = [dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)]
    elif not isinstance(rows, list | float) or (isinstance(rows, list) and any(isinstance(row, dict) for row in rows)):
        return reply
    return reply | {"predictions": rows}


def with_names_beside(rows: Cells, names: Any) -> Cells:
    """`names` lists the classes once for all rows, or for each. Rows that they fit become objects that have both."""
    if not isinstance(names, list) or not all(isinstance(row, list) and len(row) > 1 for row in rows):
        return rows
    if not all(isinstance(each, list) for each in names):
        best = [int(np.argmax(list(map(number_or_nan, row)))) for row in rows] if len(names) == len(rows) else []
        # If each column is best in one row, the list may as well hold each row's predicted class, in another order.
        if sorted(best) == list(range(len(rows[0]) if rows else 0)) != best:
            return rows if names == best or not names_in(names) else [_NAMES_OR_PREDICTED] * len(rows)
        names = [names] * len(rows)
    if len(names) != len(rows) or any(len(each) != len(row) for each, row in zip(names, rows, strict=True)):
        return rows
    return [{"labels": each, "scores": row} for each, row in zip(names, rows, strict=True)]


def with_scores_beside(reply: dict[str, Any], key: str | None, column: str | None = None) -> Any:
    """A reply's `predictions`. Where they are classes with their scores under another key, rows that have both."""
    predictions = reply["predictions"]
    if isinstance(predictions, list) and not key and not (column or "").isdecimal():
        predictions = with_names_beside(predictions, next((reply[name] for name in NAMES_KEYS if name in reply), None))
    keys = [name for name in reply if name == key] or [name for name in reply if plain(name) in SCORE_NAMES]
    rows = predictions if isinstance(predictions, list) else [predictions]
    if not keys or key == "predictions" or any(isinstance(row, list | dict) for row in rows):
        return predictions
    scores = reply[keys[0]]
    if len(rows) == 1 and not (isinstance(scores, list) and len(scores) == 1 and isinstance(scores[0], list | dict)):
        scores = [scores]
    if not isinstance(scores, list) or len(scores) != len(rows):
        raise ValueError(f'{shown(keys[0])} does not have one item for each of the {len(rows):,} "predictions"')
    return [{"predictions": row, keys[0]: score} for row, score in zip(rows, scores, strict=True)]


def scores_of(rows: Cells, choice: Choice, model: ModelSettings) -> Cells:
    scores = [_score_of(unquoted(row), choice, model) for row in rows]
    # Among logits, a row such as [1, 0] only happens to look like probabilities.
    return [_TWO_NUMBERS] * len(rows) if any(score is _TWO_NUMBERS for score in scores) else scores


def class_in(row: Any) -> Any:
    """The predicted class that a row seems to state beside its score."""
    if isinstance(row, dict):
        return next((cell for key, cell in row.items() if plain(key) in _CLASS_NAMES), None)
    if not isinstance(row, list) or len(row) != 2:
        return None
    first, second = map(number_or_nan, row)
    return row[0] if _may_be_class(first) and not _add_up(first, second) else None


def confidence_notices(classes: Cells, scores: Cells, model: ModelSettings) -> list[str]:
    """A high score beside the class that low scores point to gives a confidence away."""
    for said, cell in zip(classes[:_ROWS_FOR_A_HINT], scores, strict=False):
        if not model.classes and type(said) in (str, int, float, bool) and 0.5 < number_or_nan(cell) <= 1:
            with suppress(ValueError):
                if is_high_class(said, model):
                    continue
            return [NEEDS_PREDICTED]
    return []


def _score_of(row: Any, choice: Choice, model: ModelSettings) -> Any:
    """One row's score cell: the whole row for a multiclass model, and otherwise one value of it."""
    output, column, _ = choice
    if isinstance(row, Invalid):
        return row
    if named := _by_name(row, choice, model):
        return named[0]
    if output:
        if not isinstance(row, dict):
            return Invalid(f"?output= is {shown(output)}, but the row is no object and has no keys; leave it out")
        row, found = dig(row, output), row
        if row is None:
            return Invalid(f"the row has no {shown(output)}; its keys are {listed(found)}")
    elif isinstance(row, dict) and not (column and column in row):
        row = named_score(row)
    if model.classes:
        return Invalid("a model with `classes` takes the whole row; leave ?column= out") if column else row
    if row is None or row == "":
        return Invalid("the row has no score")
    if not isinstance(row, dict | list):
        return row if not column or column == "0" else _no_column([row], column)
    if not column and len(row) == 2 and dig(row, "1") is not None:
        return _second_of_two(row)
    score = dig(row, column or ("0" if len(row) == 1 and isinstance(row, list) else ""))
    if score is None and column and (places := DIFFERENCE.fullmatch(column)):
        first, second = (dig(row, place) for place in places.groups())
        score = None if first is None or second is None else number_or_nan(first) - number_or_nan(second)
    return _no_column(row, column) if score is None else score


def _by_name(row: Any, choice: Choice, model: ModelSettings) -> Cells:
    """The score cell of a row that names its classes, in a list. An empty list if positions must serve."""
    output, column, _ = choice
    scores = row if not isinstance(row, dict) else dig(row, output) if output else named_score(row)
    named = row_by_class(row, scores)
    if not named and not column and isinstance(scores, dict) and not all(map(str.isdecimal, scores)):
        return [scores] if is_by_class(scores, model) else []
    if not named or (len(named) == 1 and (column or choice.predicted)):
        return []
    if column and model.classes:
        return []
    if not column or column in named:
        return [named[column] if column else named]
    first, _, second = column.partition("-")
    return [number_or_nan(named[first]) - number_or_nan(named[second])] if named.keys() >= {first, second} else []


def _second_of_two(row: dict[str, Any] | list[Any]) -> Any:
    """The second ranks alone where the two are probabilities, or where the first is the predicted class."""
    cell = dig(row, "1")
    first, second = number_or_nan(dig(row, "0")), number_or_nan(cell)
    is_class = _may_be_class(first)
    return cell if second != second or _add_up(first, second) or (is_class and 0 <= second <= 1) else _TWO_NUMBERS


def _may_be_class(number: float) -> bool:
    """Text has no number."""
    return number in (0, 1) or number != number


def _add_up(first: float, second: float) -> bool:
    return first >= 0 and second >= 0 and abs(first + second - 1) < 0.011  # Both may be rounded to two places.


def _no_column(row: dict[str, Any] | list[Any], column: str | None) -> Invalid:
    has = f"the keys {listed(row)}" if isinstance(row, dict) else "1 value" if len(row) == 1 else f"{len(row)} values"
    if not column:
        return Invalid(
            f"the row has {has}; choose the score with ?column= (for files, with `fields: {{score: ...}}`), "
            "counting from 0, or set `classes` for a multiclass model"
        )
    if isinstance(row, list) and column.isdecimal() and len(column) < 10 and int(column) >= len(row):
        return Invalid(f"?column={column} is out of range: the row has {has}, and columns count from 0")
    return Invalid(f"?column= is {shown(column)}, but there is no score there; the row has {has}")
