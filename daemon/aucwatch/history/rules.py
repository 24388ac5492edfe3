"""What an event does when its id is known already. The rules know nothing of waits.

**Scores**, within one version:

- A prediction is a retry if it has the same time as an earlier one; or the same score, within the span (seven days, or
  a stated wait); or any score, within an hour. Otherwise it is a new one.
- A pair whose id is waiting is that prediction's label. A pair that repeats a score is a retry, and its label goes to
  the first. Any other pair is another pair, unless it is a correction.

**Labels** go to the latest prediction at or before their own time, in each version that they may be for. There:

- An equal label is a duplicate, and the earliest stated time is kept.
- A different label with a later time replaces the earlier one. One with no time, or the same, is conflicting.
- A label that names its model beats one that does not.
- A correction replaces any label, and only a correction replaces a correction. One that takes the label back leaves the
  prediction as if it had never had one.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from aucwatch.config.model import HOUR
from aucwatch.events import NO_OUTCOME, Reason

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
    RESCORED,
    # Rejected.
    NO_ROOM_FOR_ID,
    NO_ROOM_FOR_VERSION,
) = range(STATUSES := 12)

# A label's flags, of which the last two are only for strays. They are stored, so the numbers are fixed.
DATED, CORRECTS, NAMES_MODEL, NAMES_VERSION, FROM_PAIR, WAITS, BEATEN = 1, 2, 4, 8, 16, 32, 64


class Label(NamedTuple):
    outcome: int
    """NO_OUTCOME where it takes a label back."""
    known: float
    """When it became known: its stated time, or else its arrival."""
    flags: int
    weight: float
    meaning: int
    """Its spelling and outcome, by their number in the model's history."""


def judge(
    standing: Label | None, new: Label, before: Label | None = None, undated_wins: bool = False
) -> tuple[int, Sequence[Label]]:
    """The new label's status, and the labels to add, of which the last then stands.

    `before` is the label that the standing one replaced. `undated_wins` is for a stated `on_maturity`, under which the
    label that comes last wins unless its time is earlier.
    """
    if standing is None or standing.outcome == NO_OUTCOME:
        return (DUPLICATE, ()) if new.outcome == NO_OUTCOME else (NEW_LABEL, [new])
    same, dated = new.outcome == standing.outcome, new.flags & DATED
    unapplied = DUPLICATE if same else CONFLICTING
    earlier = dated and standing.flags & DATED and new.known < standing.known

    if new.flags & CORRECTS:
        if earlier and standing.flags & CORRECTS:
            return unapplied, ()
        new = in_place_of(standing, new)
        if same and new.weight == standing.weight and not abs(new.known - standing.known) > 0:
            return DUPLICATE, () if standing.flags & CORRECTS else [new]
        return CORRECTED, [new]
    if standing.flags & CORRECTS:
        return unapplied, ()

    named = (new.flags & NAMES_MODEL) - (standing.flags & NAMES_MODEL)
    if earlier and before and new.known <= before.known <= standing.known:
        # It has been overtaken already. It goes beneath both, in case they prove late or belong to a later use.
        is_news = new.known < before.known and before != standing and before.flags & (DATED | CORRECTS) == DATED
        return DUPLICATE if same or new[:2] == before[:2] else CONFLICTING, [new, before, standing] if is_news else ()
    if same:
        kept = standing._replace(flags=standing.flags | new.flags & NAMES_MODEL)
        if earlier or (dated and not standing.flags & DATED):
            return DUPLICATE, [kept._replace(known=new.known, flags=kept.flags | DATED)]
        return DUPLICATE, [kept] if named > 0 else ()
    later = not new.known < standing.known if undated_wins else dated and not new.known <= standing.known
    if named > 0 or (later and named == 0):
        return NEW_LABEL, [new]
    # An earlier label goes beneath the later, where a wait that ends between the two will find it.
    return CONFLICTING, [new, standing] if dated and new.known < standing.known else ()


def in_place_of(standing: Label, new: Label) -> Label:
    """A correction with no time keeps the age of the label that it replaces."""
    if new.flags & (CORRECTS | DATED) != CORRECTS:
        return new
    return new._replace(known=standing.known, flags=new.flags | standing.flags & DATED)


class Use(NamedTuple):
    """One prediction or pair of an id."""

    time: float
    """Minus infinity for none."""
    score: float
    takes_pairs_until: float
    """A pair up to this time is its label. NaN: it is not waiting."""
    place: int
    """For the caller, to know it again."""


@dataclass(slots=True)
class Uses:
    """Those of one id in one version, by time."""

    _all: list[Use] = field(default_factory=list)
    _by_score: dict[float, list[Use]] = field(default_factory=dict)

    def add(self, use: Use) -> None:
        for uses in self._all, self._by_score.setdefault(use.score, []):
            uses.insert(bisect_right(uses, use.time, key=_time), use)

    def judge_prediction(self, time: float, score: float, span: float) -> tuple[int, Use | None]:
        """With the use that it repeats, if it has the same score."""
        if same := _nearest(self._by_score.get(score, ()), time, span):
            return DUPLICATE, same
        return RESCORED if _nearest(self._all, time, HOUR) else NEW_SCORE, None

    def labelled_by_pair(self, time: float, score: float, span: float, corrects: bool) -> Use | None:
        """The use that the pair's label is for. None: it is another pair."""
        if same := _nearest(self._by_score.get(score, ()), time, span):
            return same
        latest = self._all[max(bisect_right(self._all, time, key=_time) - 1, 0)] if self._all else None
        return latest if latest and (corrects or time <= latest.takes_pairs_until) else None


def _time(use: Use) -> float:
    return use.time


def _nearest(uses: Sequence[Use], time: float, within: float) -> Use | None:
    at = bisect_left(uses, time, key=_time)
    # Events with no time are near everything.
    near = [use for use in uses[max(at - 1, 0) : at + 1] if not within < abs(use.time - time) < math.inf]
    return min(near, key=lambda use: abs(use.time - time), default=None)


REFUSALS = {
    NO_ROOM_FOR_ID: (
        Reason.TOO_MANY_IDS,
        "the history is full of predictions that still wait; raise limits.ids or limits.history_bytes, give it more "
        "disk, or lower labels.sample",
    ),
    NO_ROOM_FOR_VERSION: (Reason.TOO_MANY_VERSIONS, "a new model or version would pass limits.versions"),
}
_WARNINGS = {
    RESCORED: "One id came again with another score, and only its first score counts. If the id alone does not name a "
    "prediction, list every field that does, as in fields: {id: [customer, month]} or --id customer --id month.",
    WAITING_CORRECTION: "A correction found no prediction, and has changed nothing yet. It waits for one.",
}


def warnings_of(counts: Sequence[int]) -> list[str]:
    return [text for status, text in _WARNINGS.items() if counts[status]]


def add_counts(target: object, counts: Sequence[int]) -> None:
    """Add the numbers of each status to the fields that a receipt and the totals share."""
    for name, count in (
        ("duplicates", sum(counts[DUPLICATE:NO_ROOM_FOR_ID])),
        ("corrected", counts[CORRECTED]),
        ("conflicting", counts[CONFLICTING]),
        ("late", counts[LATE]),
        ("unscored", counts[UNSCORED]),
    ):
        if count:
            setattr(target, name, getattr(target, name) + count)
