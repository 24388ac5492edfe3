"""Signs that a version's scores do not mean what the config says. Nothing is flipped or dropped on a guess."""

import math

from aucwatch.monitor.stream import Stream
from aucwatch.monitor.version import Version

_FEWEST_PER_CLASS = 20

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


def version_warnings(version: Version, stream: Stream) -> list[str]:
    """`stream` is the version's whole stream."""
    found = [SCORES_ARE_LABELS] if version.scores_are_labels else []
    if not stream.binary:
        return found
    recurs = version.odd_scores >= 2 and version.fractions >= 3
    if recurs and math.isfinite(version.odd_score):
        found.append(
            f"The score {version.odd_score:g} recurs among scores that are otherwise probabilities. If it means "
            f'"not scored", leave those events out with ignored_score: {version.odd_score:g}.'
        )
    elif recurs and version.fractions > version.odd_scores and version.lowest < 0 and version.lowest % 1 == 0:
        found.append(_SEVERAL_CODES)
    window = max(stream.windows.values(), key=len)
    if window.least_auc >= 0.6:  # This spares a large window bringing its tree up to date.
        return found
    if (fewest := min(window.positives, window.negatives)) >= _FEWEST_PER_CLASS and (auc := window.auc) is not None:
        # By chance, an AUC of 0.5 has a standard error of at most this.
        if auc < min(0.45, 0.5 - 3 / math.sqrt(6 * fewest)):
            other = "positive" if stream.settings.higher_score == "negative" else "negative"
            found.append(
                f"The AUC is far below 0.5, so the scores rank backwards. If a high score means the {other} class, "
                f"set higher_score: {other}. If not, check positive_label."
            )
        if auc < 0.6 and version.graded and version.lowest >= 0.5 and not version.odd_scores:
            found.append(_CONFIDENCE)
    return found
