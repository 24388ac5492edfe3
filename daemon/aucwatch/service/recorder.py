"""Turn deliveries and the passing of time into committed commands. The writer's thread calls this."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np

from aucsketch.arrays import Ints
from aucwatch.clock import Clock
from aucwatch.config.model import HOUR, MINUTE
from aucwatch.decode import RawBatch, check
from aucwatch.engine.commands import Command, Configure, Ingest
from aucwatch.engine.engine import refusals
from aucwatch.engine.meaning import check_meaning
from aucwatch.errors import WritesRefused
from aucwatch.events import Batch, Rejection
from aucwatch.join.rules import DUPLICATE
from aucwatch.service.rejections import RejectionLog
from aucwatch.sources.intake import Receipt
from aucwatch.store.store import Positions, Store

log = logging.getLogger(__name__)

_CHECKPOINT_EVERY = 10 * MINUTE
_RETRY_EVERY = 2.0
_RATE_SPAN = 5 * MINUTE


@dataclass(slots=True)
class Delivery:
    place: str
    raw_batches: Sequence[RawBatch]
    positions: Positions = field(default_factory=dict)
    request: bytes | None = None
    """A digest of the Idempotency-Key."""


class Recorder:
    def __init__(self, store: Store, now: Callable[[], float]) -> None:
        self.store, self.engine, self._now = store, store.engine, now
        self.started = self._checkpointed = now()
        self.backlogs: dict[str, float] = {}
        self.rejections = RejectionLog()
        self.refusal: str | None = None
        """Why writes are refused, while they are."""
        self.projected_ids = 0.0
        self._rate_start = self.started, self.engine.id_seconds
        self._warned_of_ids = self._failed = -math.inf

    def clock(self) -> Clock:
        return Clock(self._now(), self.started, min(self.backlogs.copy().values(), default=math.inf))

    def record(self, deliveries: Sequence[Delivery]) -> list[Receipt]:
        """Check, sync and apply several deliveries as one commit."""
        clock = self.clock()
        checked = check([raw for d in deliveries for raw in d.raw_batches], self.engine.settings, clock.now)
        by_raw = zip(checked.sizes, checked.rejections, strict=True)
        sizes, rejections, repeats, requests = [], [], [], set[bytes]()
        for delivery in deliveries:
            own = [next(by_raw) for _ in delivery.raw_batches]
            sizes.append(sum(size for size, _ in own))
            rejections.append([rejection for _, found in own for rejection in found])
            key = delivery.request
            repeats.append(key is not None and (key in requests or self.store.has_request(key)))
            if key is not None and sizes[-1]:
                requests.add(key)

        batch = checked.batch[~np.repeat(repeats, sizes)] if any(repeats) else checked.batch
        reasons = Counter(
            r.reason.value for found, again in zip(rejections, repeats, strict=True) if not again for r in found
        )
        command = Ingest(clock, batch, dict(reasons), repeated=len(checked.batch) - len(batch), end_waits=False)
        positions = {key: position for delivery in deliveries for key, position in delivery.positions.items()}
        with self.writing():
            self.store.require_room()
            statuses = self.store.commit(command, positions, list(requests))

        for notice in checked.notices:
            self.rejections.notice(notice)
        receipts, start, all_accepted = [], 0, not len(statuses) or statuses.max() < DUPLICATE
        for delivery, size, found, again in zip(deliveries, sizes, rejections, repeats, strict=True):
            if again:
                receipts.append(Receipt(0, size, found, None))
                continue
            rows, start = slice(start, start + size), start + size
            if all_accepted and not delivery.positions:
                receipts.append(Receipt(size, 0, found, None))
            else:
                receipts.append(receipt := _receipt(batch, statuses, rows, found))
                if delivery.request and size and not (receipt.accepted or receipt.duplicates):
                    self.store.release_request(delivery.request)
            self.rejections.add(delivery.place, receipts[-1].rejections, clock.now)
        return receipts

    @property
    def durable(self) -> bool:
        return self.store.path is not None

    def commit(self, command: Command, positions: Positions) -> Ints:
        """For a source that checks its own events, or whose positions go with another command."""
        with self.writing():
            if isinstance(command, Ingest):
                self.store.require_room()
            return self.store.commit(command, positions)

    def execute(self, command: Command) -> None:
        """Commands other than ingestion are rare, and may be what makes room, so they may use the disk's reserve."""
        if isinstance(command, Configure):
            with self.engine.reading():
                check_meaning(self.engine.catalog, command.settings)
        with self.writing():
            self.store.commit(command)

    def tick(self) -> None:
        """Let time pass, and find out whether writes are possible."""
        clock = self.clock()
        if self.engine.has_work(clock) or (self.refusal is not None and clock.now >= self._failed + _RETRY_EVERY):
            self.insist(Ingest(clock))
        self._project_ids(clock.now)

    def insist(self, command: Command) -> None:
        """For what must go on with a full disk: starting, and the end of waits."""
        with suppress(WritesRefused), self.writing():
            self.store.insist(command)
            self.store.require_room()

    def tidy(self) -> None:
        """Call between commits, once their senders have their answers."""
        now = self._now()
        due = self.store.checkpoint_due or now >= self._checkpointed + _CHECKPOINT_EVERY
        if due and now >= self._failed + _RETRY_EVERY:
            self._checkpointed = now
            with suppress(WritesRefused), self.writing():
                self.store.checkpoint()
                self.store.require_room()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Notes whether writes are refused."""
        try:
            yield
        except WritesRefused as error:
            if self.refusal is None:
                log.error("refusing writes: %s", error)
            self.refusal, self._failed = str(error), self._now()
            raise
        if self.refusal is not None:
            log.info("taking writes again")
        self.refusal = None

    def _project_ids(self, now: float) -> None:
        since, id_seconds = self._rate_start
        if now < since + _RATE_SPAN:
            return
        self.projected_ids = (self.engine.id_seconds - id_seconds) / (now - since)
        self._rate_start = now, self.engine.id_seconds
        if self.projected_ids > self.engine.settings.limits.ids and now >= self._warned_of_ids + HOUR:
            self._warned_of_ids = now
            log.warning(
                "at the present rate, labels.wait means holding %s ids, which is past limits.ids; "
                "lower labels.sample or labels.wait, or raise the limit",
                f"{self.projected_ids:,.0f}",
            )


def _receipt(batch: Batch, statuses: Ints, rows: slice, rejections: list[Rejection]) -> Receipt:
    statuses, newest = statuses[rows], float(np.fmax.reduce(batch.time[rows], initial=-math.inf))
    return Receipt(
        accepted=int(np.count_nonzero(statuses < DUPLICATE)),
        duplicates=int(np.count_nonzero(statuses == DUPLICATE)),
        rejections=sorted(rejections + refusals(statuses, batch.line[rows]), key=lambda rejection: rejection.line),
        newest_time=None if newest == -math.inf else newest,
    )
