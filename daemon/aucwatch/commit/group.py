"""The submissions that share one commit: check their events together, and count what became of each one's."""

import logging
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np

from aucsketch.arrays import Ints
from aucwatch.clock import Clock
from aucwatch.commit.binning import Binner
from aucwatch.commit.rereads import Rereads
from aucwatch.commit.store import Commit, Store
from aucwatch.commit.submission import ERRORS_SHOWN, Receipt, Singles, Submission
from aucwatch.config.model import Settings
from aucwatch.decode import Checked, RawBatch, check
from aucwatch.errors import Failure
from aucwatch.events import Rejection
from aucwatch.history.rules import DUPLICATE, NO_ROOM_FOR_ID, REFUSALS, STATUSES, add_counts, warnings_of
from aucwatch.monitor.commands import Command, Ingest
from aucwatch.monitor.signals.references.features import FeatureReference

log = logging.getLogger(__name__)


class Group:
    def __init__(
        self, submissions: Sequence[Submission], clock: Clock, store: Store, binner: Binner, rereads: Rereads
    ) -> None:
        self._rereads = rereads
        self._submissions, self.clock, self._store, self._binner = submissions, clock, store, binner
        self._bins: dict[str, FeatureReference] = {}
        self.receipts = [Receipt() for _ in submissions]
        self.commit = Commit()
        self.repeats = {n for n, each in enumerate(submissions) if each.request and store.has_request(each.request)}
        """The submissions, by number, whose request has been applied before."""
        self._first_with: dict[bytes, int] = {}
        self._owners: deque[Ints] = deque()
        """For each command that is yet to be counted, the number of the submission that each row came from."""

    def commands(self) -> Iterator[Ingest]:
        try:
            for checked, numbers in self._checked():
                yield self._command(checked, numbers)
        except Failure:
            raise
        except Exception as error:
            # Nothing has been applied yet, so the writer need not stop.
            log.exception("cannot read the events of %s", self._submissions[0].place)
            raise Failure("the events could not be read; the daemon's log says why") from error
        for submission in self._submissions:
            self.commit.positions.update(submission.positions)
        self.commit.positions.update(self._rereads.hand_over(self.clock.now))

    def count(self, command: Command, statuses: Ints) -> None:
        assert isinstance(command, Ingest)
        owners = self._owners.popleft()
        if _only_accepted(np.bincount(statuses, minlength=STATUSES).tolist()):
            sizes = np.bincount(owners).tolist() if len(self.receipts) > 1 else [len(owners)]
            for receipt, size in zip(self.receipts, sizes, strict=False):
                receipt.accepted += size
            return
        counts = np.bincount(owners * STATUSES + statuses, minlength=len(self.receipts) * STATUSES)
        for number, (receipt, own) in enumerate(zip(self.receipts, counts.reshape(-1, STATUSES).tolist(), strict=True)):
            receipt.accepted += sum(own[:DUPLICATE])
            add_counts(receipt, own)
            receipt.warnings += [text for text in warnings_of(own) if text not in receipt.warnings]
            if refused := sum(own[NO_ROOM_FOR_ID:]):
                rows = np.flatnonzero((statuses >= NO_ROOM_FOR_ID) & (owners == number))
                if readings := self._submissions[number].readings:
                    self._rereads.take_back(readings, command.batch[rows])
                rows = rows[:ERRORS_SHOWN]
                found = zip(command.batch.line[rows].tolist(), statuses[rows].tolist(), strict=True)
                receipt.reject(refused, [Rejection(line, *REFUSALS[status]) for line, status in found])

    def _checked(self) -> Iterator[tuple[Checked, list[int]]]:
        """Each with the submission that each of its raw batches came from."""
        events, settings = self._submissions[0].events, self._store.engine.settings
        if isinstance(events, Checked):
            yield events, [0] * len(events.sizes)
        elif isinstance(events, Iterator):
            yield from ((check([raw], settings, self.clock.now), [0]) for raw in events)
        else:
            yield self._checked_together(settings)

    def _checked_together(self, settings: Settings) -> tuple[Checked, list[int]]:
        raw_batches: list[RawBatch] = []
        numbers, shared = [], {}
        for number, submission in enumerate(self._submissions):
            if not isinstance(events := submission.events, Singles):
                assert isinstance(events, Sequence)
                raw_batches += events
                numbers += [number] * len(events)
                continue
            if not raw_batches or raw_batches[-1] is not events.raw:
                shared[len(raw_batches)] = len(events.raw.lines)
                raw_batches.append(events.raw)
            numbers.append(number)
        checked = check(raw_batches, settings, self.clock.now)
        for index, count in reversed(shared.items()):
            _part_by_line(checked, index, count)
        return checked, numbers

    def _command(self, checked: Checked, numbers: list[int]) -> Ingest:
        reasons = Counter[str]()
        for number, size, rejections in zip(numbers, checked.sizes, checked.rejections, strict=True):
            if (request := self._submissions[number].request) and number not in self.repeats:
                if self._first_with.get(request, number) != number:
                    self.repeats.add(number)
                elif size:
                    self.commit.requests[request], self._first_with[request] = self.clock.now, number
            if number in self.repeats:
                self.receipts[number].duplicates += size
            elif rejections:
                reasons.update(
                    {reason.value: n for reason, n in Counter(map(attrgetter("reason"), rejections)).items()}
                )
            if rejections:
                self.receipts[number].reject(len(rejections), rejections)
        for notice in checked.notices:
            self._store.engine.notices.add(notice)
            # Checked together, it is not known whose events earned it, and it may quote their names.
            if len(self.receipts) == 1 and notice not in self.receipts[0].warnings:
                self.receipts[0].warnings.append(notice)

        batch, owners, ranks = checked.batch, np.repeat(np.array(numbers, np.int64), checked.sizes), []
        repeated = np.isin(owners, list(self.repeats)) if self.repeats else np.zeros(len(owners), np.bool_)
        for number, submission in enumerate(self._submissions):
            if submission.before_commit or submission.readings:
                own = batch[(part := slice(*owners.searchsorted([number, number + 1])))]
                if submission.before_commit:
                    submission.before_commit(own)
                if submission.readings and number not in self.repeats:
                    repeated[part] = found = self._rereads.sift(submission.readings, own, self.clock.now)
                    self.receipts[number].duplicates += int(found.sum())
            if submission.rank:
                ranks.append(submission.rank(batch.line[owners == number]))
        if repeated.any() or len(ranks) > 1:
            rows = np.argsort(np.concatenate(ranks), kind="stable") if ranks else ~repeated
            batch, owners = batch[rows], owners[rows]
        self._owners.append(owners)
        known = set(self._bins)
        features = self._binner.bin(batch, self._bins)
        bins = {model: found for model, found in self._bins.items() if model not in known}
        return Ingest(self.clock, batch, dict(reasons), len(checked.batch) - len(batch), features, bins)


def _part_by_line(checked: Checked, index: int, count: int) -> None:
    """Make it as if each of the `count` lines of one raw batch had been a raw batch of its own."""
    start = sum(checked.sizes[:index])
    lines = checked.batch.line[start : start + checked.sizes[index]]
    rejections: list[list[Rejection]] = [[] for _ in range(count)]
    for found in checked.rejections[index]:
        rejections[found.line - 1].append(Rejection(1, found.reason, found.message))
    checked.sizes[index : index + 1] = np.bincount(lines - 1, minlength=count).tolist()
    checked.rejections[index : index + 1] = rejections
    lines[:] = 1


def _only_accepted(counts: list[int]) -> bool:
    """Whether these numbers of each status are all of accepted events, with nothing more to tell in a receipt."""
    add_counts(together := Receipt(), counts)
    return together == Receipt() and not warnings_of(counts) and not any(counts[DUPLICATE:])
