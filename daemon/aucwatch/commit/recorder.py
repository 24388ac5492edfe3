"""Turn submissions and the passing of time into committed commands. One thread at a time may call."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from aucwatch.clock import Clock
from aucwatch.commit import Positions
from aucwatch.commit.binning import Binner
from aucwatch.commit.group import Group
from aucwatch.commit.recomputes import Recomputes
from aucwatch.commit.rejections import RejectionLog
from aucwatch.commit.rereads import Rereads
from aucwatch.commit.store import Commit, Store
from aucwatch.commit.submission import Receipt, Submission
from aucwatch.commit.watermark import Progress, watermarks
from aucwatch.config.model import HOUR, MINUTE
from aucwatch.errors import WritesRefused
from aucwatch.monitor.commands import EDITS, Command, Configure, Forget, Resize, SetBack, TakeOver, Tick
from aucwatch.monitor.reloads import check_meaning

log = logging.getLogger(__name__)

_CHECKPOINT_EVERY = 10 * MINUTE
_RETRY_EVERY = 2.0
_QUIET, _LOOK_EVENTS = 0.5, 500_000
_RATE_SPAN = 5 * MINUTE
_CROWDED = (
    "a source's backlog has filled half of the history, so waits now end by the times in its events. "
    "A label that comes far out of time order may be missed; raise limits.ids or limits.history_bytes to avoid that"
)


class Recorder:
    def __init__(self, store: Store, now: Callable[[], float]) -> None:
        self.store, self.engine, self._now = store, store.engine, now
        self.rejections = RejectionLog(self.engine.notices)
        self._binner = Binner(self.engine)
        self._rereads = Rereads(store.positions)
        self._looked, self._recorded, self._unlooked = -math.inf, -math.inf, 1
        self.started = self._checkpointed = now()
        self.recomputes, self._swaps = Recomputes(self.engine, self.clock, self.force), 0
        self.sources: dict[str, Progress] = {}
        self.refusal: str | None = None
        """Why writes are refused, while they are."""
        self.projected_ids = 0.0
        self._rate_start = self.started, self.engine.tally.id_seconds
        self._warned_of_ids = self._failed = self._refused_since = -math.inf

    def clock(self) -> Clock:
        sources = list(self.sources.copy().values())
        crowded = any(source.behind for source in sources) and self._is_crowded(sources)
        if self.refusal is not None:
            sources, crowded = [*sources, Progress(self._refused_since)], False
        if crowded:
            self.rejections.notice(_CROWDED)
        return Clock(self._now(), self.started, *watermarks(sources, crowded))

    def _is_crowded(self, sources: list[Progress]) -> bool:
        history, limit = self.engine.history, self.engine.settings.limits.ids
        if 2 * history.ids <= limit and 2 * history.bytes <= history.manifest.room:
            return False
        # It is the backlog's doing only if more is held than would wait anyway.
        now = self._now()
        held, anyway = (history.awaited(Clock(now, watermark=each)) for each in (watermarks(sources, False)[0], now))
        return held > anyway and (2 * held[0] > limit or 2 * held[1] > history.manifest.room)

    def record(self, submissions: Sequence[Submission], clock: Clock | None = None) -> list[Receipt]:
        """Make one commit of them all. On `WritesRefused`, or a body that cannot be read, nothing is applied."""
        group = Group(submissions, clock or self.clock(), self.store, self._binner, self._rereads)
        with self._writing(), self._rereads.undone_on_error():
            self.store.require_room()
            self.store.commit(group.commands(), group.commit, group.count)
        if self._rereads.unsaved:  # Rows for which there was no room are not remembered as applied.
            with suppress(WritesRefused), self._rereads.undone_on_error():
                self.store.commit([], Commit(self._rereads.hand_over(group.clock.now)))
        self._recorded = group.clock.now
        self._unlooked += sum(receipt.accepted for receipt in group.receipts)
        for number, (submission, receipt) in enumerate(zip(submissions, group.receipts, strict=True)):
            if number not in group.repeats:
                self.rejections.add(submission.place, receipt.errors, group.clock.now)
                # The engine had room for none of its events, so it may be sent again under the same key.
                if submission.request and not (receipt.accepted or receipt.duplicates):
                    self.store.release_request(submission.request)
        return group.receipts

    def execute(self, command: Command, positions: Positions | None = None) -> None:
        """Commands other than ingestion are rare, and may be what makes room, so they may use the disk's reserve."""
        if isinstance(command, Configure):
            check_meaning(self.engine.history, command.settings)
        if isinstance(command, Forget):
            positions = (positions or {}) | self.rejections.forget()
        with self._writing():
            if isinstance(command, EDITS):
                self.store.checkpoint()
            self.store.commit([command], Commit(positions or {}))
        self._unlooked += isinstance(command, TakeOver)  # It clears `early`, which must judge again at once.
        if isinstance(command, Forget):
            with suppress(WritesRefused), self._writing():
                self.store.erase_traces()
        self.resize()

    def force(self, command: Command) -> None:
        """For what must go on with a full disk: starting, and the passing of time."""
        with suppress(WritesRefused), self._writing():
            self.store.force(command)
            self.store.require_room()

    def tick(self, clock: Clock | None = None, look: bool | None = None) -> None:
        """Let time pass, and find out whether writes are possible."""
        clock = clock or self.clock()
        if self.engine.has_come_back(clock.now):
            self._set_back(clock.now)
        look = self._is_time_to_look(clock) if look is None else look
        if look:
            self._looked, self._unlooked = clock.now, int(clock.watermark < self._recorded)
        retry = self.refusal is not None and clock.now >= self._failed + _RETRY_EVERY
        if look or retry or self.engine.has_work(clock):
            if look:
                self.resize()
            self.force(Tick(clock, look))
        else:
            # It only slides time windows, as any later tick would, so recovery does not need it.
            self.engine.apply(Tick(clock))
        self._project_ids(self._now())
        self.recompute()

    def recompute(self, hurry: bool = False) -> None:
        self.recomputes.advance(hurry)
        if self.recomputes.swaps > self._swaps and not self.recomputes.busy:
            self._swaps = self.recomputes.swaps
            self.store.want_checkpoint()

    def _set_back(self, now: float) -> None:
        log.warning("the clock has come back from a jump ahead, so every model is recomputed")
        with suppress(WritesRefused):
            self.execute(SetBack(now))
        self.started, self._rate_start = min(self.started, now), (now, self.engine.tally.id_seconds)
        self._looked = self._recorded = self._checkpointed = self._failed = -math.inf

    def resize(self) -> None:
        room, before = self.store.room(), self.engine.history.manifest.room
        if room != before and (room == self.engine.settings.limits.history_bytes or abs(room - before) > before / 50):
            self.force(Resize(room))

    def _is_time_to_look(self, clock: Clock) -> bool:
        """Once a minute; but soon after the last event of an upload."""
        quiet = self._unlooked and clock.now >= max(self._recorded + _QUIET, self._looked + 2 * _QUIET)
        due = (
            quiet
            or clock.now // MINUTE != self._looked // MINUTE
            or (self._unlooked >= _LOOK_EVENTS and clock.now > self._looked + 1)
        )
        return bool(due and self.engine.history.models)

    @property
    def has_chores(self) -> bool:
        return self.refusal is None and (self.recomputes.busy or self.store.checkpointing)

    def do_chores(self) -> None:
        """Call between commits, once their senders have their answers. It does a portion of what is to be done."""
        store, now = self.store, self._now()
        if now < self._failed + _RETRY_EVERY:
            return
        if self.recomputes.busy:
            self.recompute()
        due = store.checkpoint_due or (now >= self._checkpointed + _CHECKPOINT_EVERY and not store.checkpointing)
        if due or store.checkpointing:
            self._checkpointed = now
            with suppress(WritesRefused), self._writing():
                if store.must_checkpoint or self.refusal is not None:
                    store.checkpoint()
                elif due:
                    store.begin_checkpoint()
                else:
                    store.continue_checkpoint()
                store.require_room()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except WritesRefused as error:
            if self.refusal is None:
                log.error("refusing writes: %s", error)
                self._refused_since = self._now()
            self.refusal, self._failed = str(error), self._now()
            raise
        if self.refusal is not None:
            log.info("taking writes again")
            self.refusal, self.started = None, self._now()  # Senders need time to retry, as after a restart.

    def _project_ids(self, now: float) -> None:
        since, id_seconds = self._rate_start
        if now < since + _RATE_SPAN:
            return
        self.projected_ids = (self.engine.tally.id_seconds - id_seconds) / (now - since)
        self._rate_start = now, self.engine.tally.id_seconds
        if self.projected_ids > self.engine.settings.limits.ids and now >= self._warned_of_ids + HOUR:
            self._warned_of_ids = now
            log.warning(
                "at the present rate, labels.wait means holding %s ids, which is past limits.ids; "
                "lower labels.sample or labels.wait, or raise the limit",
                f"{self.projected_ids:,.0f}",
            )
