"""Scores that come with the names of their classes. Servers often sort them best first, so a position means nothing."""

import re
from typing import Any

from aucwatch.config.spelling import plain
from aucwatch.decode.fields import NAMES_KEYS
from aucwatch.decode.paths import opened
from aucwatch.decode.raw import Cells

SCORE_NAMES = (
    *("predict_proba", "probabilities", "probability", "proba", "probs", "scores", "score", "confidence"),
    *("confidences", "prob"),
)
_NAME_KEYS = ("label", "class", "class_name", "name", "displayname", "category")
_QUOTED = re.compile(r"'([^']*+)'")


class Named(dict[str, Any]):
    """Scores by class that came as a list, so that no path leads to one of them."""


def named_score(row: dict[str, Any]) -> Any:
    """What an object holds under a score's name, or its only value. Failing that, the object."""
    named = {plain(key): cell for key, cell in row.items()}
    only = next(iter(row.values())) if len(row) == 1 else row
    return next((named[name] for name in SCORE_NAMES if name in named), only)


def names_in(cell: Any) -> Cells:
    """The class names that a cell lists, if it does."""
    found = _bare(cell)
    if isinstance(found, str) and found.startswith("['"):  # As pandas writes a list to CSV.
        found = _QUOTED.findall(found)
    if not isinstance(found, list) or not {str, int, float, bool}.issuperset(map(type, found)):
        return []
    names = [str(name).removeprefix("__label__") for name in found]  # fastText's prefix.
    return names if len(set(names)) == len(names) else []


def by_class(scores: Any, *beside: Any) -> Named | None:
    """A list of scores by class, if its items name their classes or if one of the cells beside it does."""
    if not isinstance(scores := _bare(scores), list) or not scores:
        return None
    if all(pairs := [_name_and_score(item) for item in scores]):
        beside, scores = ([pair[0] for pair in pairs],), [pair[1] for pair in pairs]
    names = next((names for names in map(names_in, beside) if len(names) == len(scores)), None)
    return Named(zip(names, scores, strict=True)) if names else None


def row_by_class(row: Any, scores: Any) -> Named | None:
    """The same for the scores of a reply's row, which may list the names under a key of its own."""
    if not isinstance(row, dict):
        return by_class(scores)
    # A lone class beside a lone score is the best of several, except under `classes`, as TensorFlow writes it.
    lone = isinstance(scores, list) and len(scores) == 1
    return by_class(scores, *(row.get(key) for key in (*NAMES_KEYS, "label") if not (lone and key == "classes")))


def _bare(cell: Any) -> Any:
    """Without the brackets of a batch of one row."""
    cell = opened(cell)
    return cell[0] if isinstance(cell, list) and len(cell) == 1 and isinstance(cell[0], list) else cell


def _name_and_score(item: Any) -> Cells:
    """From `{"label": "yes", "score": 0.7}` or `["yes", 0.7]`."""
    if isinstance(item, list):
        return item if len(item) == 2 and isinstance(item[0], str) else []
    if not isinstance(item, dict) or (score := named_score(item)) is item or len(item) < 2:
        return []
    return next(([cell, score] for key, cell in item.items() if plain(key) in _NAME_KEYS), [])
