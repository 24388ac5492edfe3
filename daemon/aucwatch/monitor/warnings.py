"""Signs that a version's scores do not mean what the config says. Nothing is flipped or dropped on a guess."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aucsketch.arrays import Flags, Floats
from aucsketch.drift.reference import Span
from aucwatch.config.model import ModelSettings
from aucwatch.monitor.stream import Stream, StreamUpdate
from aucwatch.monitor.version import Version

_FEWEST_PER_CLASS = 20
_SORTED_RUN = 1000
"""Rows count as sorted if they go against their order no more than once in so many."""

SCORES_ARE_LABELS = (
    "Every score is 0 or 1, so these look like class labels, and their AUC says little. Have the server return "
    "probabilities: ask MLServer for the output predict_proba, or give KServe's scikit-learn server PREDICT_PROBA=true."
)
_SEVERAL_CODES = (
    "Most scores are probabilities, but some lie outside 0 to 1, and the lowest is a whole number. If those are codes "
    'for "not scored", list them, as in ignored_score: [-1, -2].'
)
_CONFIDENCE = (
    "Every score lies between 0.5 and 1, and they rank poorly. If the score is the confidence in the predicted class, "
    "name that class's field with fields: {predicted: NAME}, or --predicted."
)


class Sign(NamedTuple):
    cause: str
    warning: str


def version_warnings(version: Version, stream: Stream) -> list[str]:
    """`stream` is the version's whole stream."""
    found = [SCORES_ARE_LABELS] if version.scores_are_labels else []
    return found + [sign.warning for sign in standing_signs(version, stream)]


def standing_signs(version: Version, stream: Stream) -> list[Sign]:
    """Those that make its AUC wrong."""
    if not stream.binary:
        return []
    window = max(stream.windows.values(), key=len)
    auc = None if window.least_auc >= 0.6 else window.auc  # This spares a large window bringing its tree up to date.
    return list(_signs(version, auc, min(window.positives, window.negatives), stream.settings))


def doubt_about(span: Span, settings: ModelSettings) -> str | None:
    """Why no reference is to be learned from these pairs. They are judged alone, so that mended scores start afresh."""
    if span.complete and _is_sorted(span.positive) and _is_sorted(span.negative):
        return "its pairs come sorted by score"
    if settings.classes:
        return None
    scores, seen = np.concatenate([span.positive, span.negative]), Version("", "", 0)
    seen.note_scores(scores if settings.higher_score == "positive" else -scores)
    fewest = min(len(span.positive), len(span.negative))
    return next((sign.cause for sign in _signs(seen, span.auc, fewest, settings)), None)


def is_out_of_time(update: StreamUpdate) -> bool:
    """Whether these rows have no times and are sorted by score or by label, so that their order shows no change."""
    pairs = update.pairs
    columns = ((update.score_time, update.scores), (pairs.time, pairs.score), (pairs.time, pairs.label))
    return any(len(time) >= _SORTED_RUN and np.isnan(time).all() and _is_sorted(values) for time, values in columns)


def _is_sorted(values: Floats | Flags) -> bool:
    """Either way, and perhaps within large groups. A rare class, or a tie with a few exceptions, is no order."""
    values = values.copy()  # It may be one column of many, which is slow to pass over.
    rises, falls = np.count_nonzero(values[1:] > values[:-1]), np.count_nonzero(values[1:] < values[:-1])
    if min(rises, falls) > min(len(values) / _SORTED_RUN, max(rises, falls) / 20):
        return False
    others = np.count_nonzero(values < values.max()), np.count_nonzero(values > values.min())
    return bool(min(others) >= _FEWEST_PER_CLASS)


def _signs(version: Version, auc: float | None, fewest: int, settings: ModelSettings) -> Iterator[Sign]:
    recurs = version.odd_scores >= 2 and version.fractions >= 3
    if recurs and math.isfinite(version.odd_score):
        yield Sign(
            f"the score {version.odd_score:g} recurs among probabilities",
            f"The score {version.odd_score:g} recurs among scores that are otherwise probabilities. If it means "
            f'"not scored", leave those events out with ignored_score: {version.odd_score:g}.',
        )
    elif recurs and version.fractions > version.odd_scores and version.lowest < 0 and version.lowest % 1 == 0:
        yield Sign("some of its scores look like codes among probabilities", _SEVERAL_CODES)
    if auc is None or fewest < _FEWEST_PER_CLASS:
        return
    # By chance, an AUC of 0.5 has a standard error of at most this.
    if auc < min(0.45, 0.5 - 3 / math.sqrt(6 * fewest)):
        other = "positive" if settings.higher_score == "negative" else "negative"
        yield Sign(
            "its scores rank backwards",
            f"The AUC is far below 0.5, so the scores rank backwards. If a high score means the {other} class, "
            f"set higher_score: {other}. If not, check positive_label.",
        )
    if auc < 0.6 and version.graded and version.lowest >= 0.5 and not version.odd_scores:
        yield Sign("its scores look like the confidence in a predicted class", _CONFIDENCE)
