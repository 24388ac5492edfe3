"""Scores that are the confidence in whichever class was predicted, and the signs that `predicted` is needed."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from aucsketch.arrays import Flags, Floats
from aucwatch.config.model import ModelSettings
from aucwatch.config.spelling import plain, spelling
from aucwatch.decode.fields import SERVED
from aucwatch.decode.raw import Column, Invalid, RawBatch, shown
from aucwatch.decode.validate.faults import Faults, attempt, complaint
from aucwatch.decode.validate.texts import distinct
from aucwatch.events import Reason, outcomes

NEEDS_PREDICTED = (
    "the score looks like the confidence in whichever class was predicted, which does not rank. If it is, name that "
    "class's field with --predicted, `fields: {predicted: NAME}` or, on /v1/kserve, ?predicted=NAME"
)
_NO_CONFIDENCE = (
    "with `predicted`, the score is read as the confidence in the predicted class, but it is under 0.5 for the "
    "negative class. If the score is the probability of the positive class, leave `predicted` out"
)
_USUAL_NAMES = {"negative": 0, "positive": 1, "label_0": 0, "label_1": 1}
_CONFIDENCE = re.compile(r"confiden|certainty|(?:^|[_.])conf$|(?:max|top)_?(?:prob|score)", re.IGNORECASE)
_PREDICTED = re.compile(r"(?:y_)?pred(?:icted|iction)?(?:_?(?:label|class))?|y_?hat")
_FEWEST_TO_TELL = 5


def is_high_class(cell: Any, model: ModelSettings) -> bool:
    """Whether a predicted class is the one that high scores point to. A ValueError if it is no class."""
    if isinstance(cell, Invalid):
        raise ValueError(cell.message)
    name = spelling(cell) if type(cell) in (str, int, float, bool) else ""
    outcome = outcomes(model).get(name, _USUAL_NAMES.get(name))
    if outcome not in (0, 1):
        raise ValueError(f"the predicted class {shown(cell)} is not a positive_label or a negative_label")
    return outcome == (model.higher_score == "positive")


def turn_confidence(
    score: Floats, cells: Column, rows: Flags, model: ModelSettings, faults: Faults, notices: list[str]
) -> None:
    """Where the other class was predicted, the score becomes what the confidence leaves over."""
    values, codes = distinct(cells)
    parse = partial(is_high_class, model=model)
    high, failed = attempt(values, parse)
    faults.add(failed[codes] & rows, Reason.BAD_SCORE, complaint(cells, parse))
    stated = np.array([value is not None for value in high])[codes] & rows
    faults.add(
        stated & ((score < 0) | (score > 1)),
        Reason.BAD_SCORE,
        lambda _: "with `predicted`, the score is a confidence and must be from 0 to 1",
    )
    other = np.array([value is False for value in high])[codes] & rows & (score >= 0) & (score <= 1)
    if 2 * np.count_nonzero(score[other] < 0.5) > np.count_nonzero(other):
        notices.append(_NO_CONFIDENCE)
    score[other] = np.round(1 - score[other], 15)  # So that 1 - 0.7 is at a threshold of 0.3, and not above it.


def seems_confidence(raw_batches: Sequence[RawBatch], score: Floats, scored: Flags) -> bool:
    """By the score's name, or by a column of predicted classes beside scores that never favour the other class."""
    for raw in raw_batches:
        fields = raw.mapping.fields
        if (fields or raw.names) and "predicted" not in fields and "score" in raw.columns and SERVED not in raw.columns:
            name = fields.get("score", "score")
            others = {plain(column) for column in raw.names} - {plain(name), plain(fields.get("label", "label"))}
            # Where the truth has another name, a column `label` is usually the predicted class.
            beside = "label" in others or any(map(_PREDICTED.fullmatch, others))
            if (named := _CONFIDENCE.search(name)) or beside:
                given = score[scored]
                if len(given) >= (1 if named else _FEWEST_TO_TELL) and _in_upper_half(given):
                    return True
    return False


def _in_upper_half(scores: Floats) -> bool:
    """As fractions or as percentages."""
    return any(whole / 2 <= scores.min() and scores.max() <= whole for whole in (1, 100))
