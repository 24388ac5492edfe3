"""What a source hands over, and what it gets back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from msgspec import Struct

from aucsketch.arrays import Floats, Ints
from aucwatch.commit import Positions
from aucwatch.commit.rereads import Pass
from aucwatch.decode import Checked, RawBatch
from aucwatch.events import Batch, Rejection

ERRORS_SHOWN = 100


class Singles(Struct):
    """The events of several submissions in a row, which all hold this. Line n is line 1 of the nth of them."""

    raw: RawBatch


@dataclass(slots=True)
class Submission:
    place: str
    """What goes before a line's number in a message, as in `scores.csv, line`."""
    events: Sequence[RawBatch] | Iterator[RawBatch] | Checked | Singles
    """An iterator is parsed part by part, to save memory. It must be submitted alone, and so must checked events."""
    positions: Positions = field(default_factory=dict)
    """How far the source has read. They are stored in the same commit as the events."""
    request: bytes | None = None
    """A digest of the Idempotency-Key."""
    before_commit: Callable[[Batch], None] | None = None
    """Sees the events that passed the checks, and may add to `positions`."""
    rank: Callable[[Ints], Floats] | None = None
    """From lines to ranks. Submissions that all have one are merged in that order, and not put end to end."""
    readings: Sequence[Pass] = ()
    """The events are part of these files, whose rows may have been applied before."""


class Receipt(Struct):
    """What became of a submission's events. It is also the answer to `POST /v1/events`."""

    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    errors: list[Rejection] = []
    """The first rejections, by line, and then the first of each further reason."""
    corrected: int = 0
    conflicting: int = 0
    """Labels for an id that has another, which were not applied. They count in `duplicates` too."""
    late: int = 0
    """Labels that came after their wait, and were not applied. They count in `accepted` or `duplicates` too."""
    unscored: int = 0
    warnings: list[str] = []

    def reject(self, count: int, examples: Sequence[Rejection]) -> None:
        self.rejected += count
        found = sorted([*self.errors, *examples], key=attrgetter("line"))
        firsts, shown = {each.reason: each for each in reversed(found)}, found[:ERRORS_SHOWN]
        further = (firsts[reason] for reason in firsts.keys() - {each.reason for each in shown})
        self.errors = shown + sorted(further, key=attrgetter("line"))
