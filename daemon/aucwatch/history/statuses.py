"""What becomes of an event."""

from collections.abc import Sequence

from aucwatch.events import Reason

(
    # Accepted.
    NEW_SCORE,
    CORRECTED,
    NEW_LABEL,
    WAITING_CORRECTION,
    LATE,
    SAMPLED_OUT,
    UNSCORED,
    # Duplicates. Only the first is harmless.
    DUPLICATE,
    CONFLICTING,
    LATE_DUPLICATE,
    RESCORED,
    # Rejected.
    NO_ROOM_FOR_ID,
    NO_ROOM_FOR_VERSION,
) = range(STATUSES := 13)

REFUSALS = {
    NO_ROOM_FOR_ID: (Reason.TOO_MANY_IDS, "limits.ids are waiting already; raise it, or lower labels.sample"),
    NO_ROOM_FOR_VERSION: (Reason.TOO_MANY_VERSIONS, "a new model or version would pass limits.versions"),
}
_WARNINGS = {
    RESCORED: "One id came again with another score, and only its first score counts. If the id alone does not name a "
    "prediction, list every field that does, as in fields: {id: [customer, month]} or --id customer --id month.",
    WAITING_CORRECTION: "A correction found no prediction, and has changed nothing yet. It waits for one. If its "
    "prediction is older than labels.wait plus labels.correct_for, that is forgotten: raise labels.correct_for.",
}


def warnings_of(counts: Sequence[int]) -> list[str]:
    return [text for status, text in _WARNINGS.items() if counts[status]]


def add_counts(target: object, counts: Sequence[int]) -> None:
    """Add the numbers of each status to the fields that a receipt and the totals share."""
    for name, count in (
        ("duplicates", sum(counts[DUPLICATE:NO_ROOM_FOR_ID])),
        ("corrected", counts[CORRECTED]),
        ("conflicting", counts[CONFLICTING]),
        ("late", counts[LATE] + counts[LATE_DUPLICATE]),
        ("unscored", counts[UNSCORED]),
    ):
        if count:
            setattr(target, name, getattr(target, name) + count)
