"""Record a large body in parts. Parsed all at once, its events would take tens of times the room of their text."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from aucsketch.arrays import Ints
from aucwatch.decode import RawBatch, check
from aucwatch.engine.commands import Ingest
from aucwatch.engine.engine import refusals
from aucwatch.errors import Failure
from aucwatch.events import Rejection
from aucwatch.join.rules import DUPLICATE
from aucwatch.service.recorder import Recorder

log = logging.getLogger(__name__)

ERRORS_SHOWN = 100


@dataclass
class Tally:
    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    errors: list[Rejection] = field(default_factory=list)
    """The first rejections, by line."""

    def explain(self, found: list[Rejection]) -> None:
        self.errors = sorted(self.errors + found[:ERRORS_SHOWN], key=attrgetter("line"))[:ERRORS_SHOWN]

    def count(self, part: Ingest, statuses: Ints) -> None:
        self.accepted += int(np.count_nonzero(statuses < DUPLICATE))
        self.duplicates += int(np.count_nonzero(statuses == DUPLICATE)) + part.repeated
        if part.batch and len(refused := np.flatnonzero(statuses > DUPLICATE)):
            self.rejected += len(refused)
            self.explain(refusals(statuses[refused[:ERRORS_SHOWN]], part.batch.line[refused[:ERRORS_SHOWN]]))


def record_parts(recorder: Recorder, place: str, raw_batches: Iterable[RawBatch], request: bytes | None) -> Tally:
    """`Recorder.record` for raw batches that are parsed as they are asked for. Call in the writer's thread."""
    store, clock, tally = recorder.store, recorder.clock(), Tally()
    again = request is not None and store.has_request(request)

    def parts() -> Iterator[Ingest]:
        try:
            for raw in raw_batches:
                checked = check([raw], store.engine.settings, clock.now)
                (found,) = checked.rejections
                tally.rejected += len(found)
                tally.explain(found)
                for notice in checked.notices:
                    recorder.rejections.notice(notice)
                if again:
                    yield Ingest(clock, repeated=len(checked.batch), end_waits=False)
                else:
                    reasons = {reason.value: n for reason, n in Counter(map(attrgetter("reason"), found)).items()}
                    yield Ingest(clock, checked.batch, reasons, end_waits=False)
        except Failure:
            raise
        except Exception as error:
            # Nothing has been applied yet, so the writer need not stop.
            log.exception("cannot read the body of %s", place)
            raise Failure("the body could not be read; the daemon's log says why") from error

    with recorder.writing():
        store.require_room()
        store.commit_parts(parts(), request, tally.count)
    if request and not (again or tally.accepted or tally.duplicates):
        store.release_request(request)
    if not again:
        recorder.rejections.add(place, tally.errors, clock.now)
    return tally
