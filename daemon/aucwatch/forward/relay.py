"""The thread that passes the spool on to the daemon, and tells it how far this forwarder is caught up."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus

import msgspec

from aucwatch.client._post import Answer, Endpoint
from aucwatch.errors import WritesRefused
from aucwatch.forward.spool import Spool
from aucwatch.throttle import Throttle
from aucwatch.web.envelope import Envelope, Outcome, Spooled, head_of

log = logging.getLogger(__name__)

BATCH_BYTES = 2**19
LINGER_SECONDS = 0.5
IDLE_SECONDS = 2.0
_PART_BYTES = 2**17
_WARN_EVERY = 60.0
_HINTS = {
    401: "; check forward.token_file and the client certificate",
    403: "; forward.token_file needs a write token, or the daemon needs this name in `hosts`",
    404: "; is that a daemon, of a release that takes forwarded events?",
}


@dataclass
class _Body:
    """Read from the spool afresh for each try, so that a large request is never in memory."""

    head: bytes
    spool: Spool
    batch: Sequence[Spooled]

    def __len__(self) -> int:
        return len(self.head) + sum(each.size for each in self.batch)

    def __iter__(self) -> Iterator[bytes]:
        yield self.head
        yield from self.spool.bodies(self.batch, _PART_BYTES)


class Relay:
    def __init__(self, spool: Spool, endpoint: Endpoint, name: str) -> None:
        self._spool, self._endpoint, self._name = spool, endpoint, name
        self.failing = False
        self.events = Counter(dict.fromkeys(("accepted", "duplicate", "rejected"), 0))
        """By what the daemon made of them."""
        self._batch_bytes = BATCH_BYTES
        self._throttle = Throttle(_WARN_EVERY)
        self._draining, self._hurry = False, threading.Event()
        self._thread = threading.Thread(target=self._run, name="relay", daemon=True)
        self._thread.start()

    def drain(self, seconds: float) -> bool:
        """Call once no request can come. Whether all was delivered, and goodbye said, in that time."""
        self._draining = True
        self._hurry.set()
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _run(self) -> None:
        reported = -math.inf
        while True:
            try:
                if self._draining or self._spool.backlog.room or time.monotonic() >= reported + IDLE_SECONDS:
                    reported = time.monotonic()
                    if self._send_batch():
                        return
                    self._spool.tidy()
            except Exception as error:
                self._fail(str(error), None if isinstance(error, WritesRefused) else error)
                self._pause(IDLE_SECONDS)
            if not self._draining and self._spool.backlog.room < self._batch_bytes:
                self._pause(LINGER_SECONDS)

    def _send_batch(self) -> bool:
        """True once goodbye has been said."""
        spool, draining = self._spool, self._draining
        batch, caught_up = spool.next_batch(self._batch_bytes)
        envelope = Envelope(spool.run, self._name, spool.earlier_runs, caught_up, batch, draining and not batch)
        for answer in self._endpoint.retry(_Body(head_of(envelope), spool, batch), None, self._pause):
            if answer.status == HTTPStatus.OK and answer.rejected is not None:
                self._settle(batch, msgspec.json.decode(answer.content, type=Outcome))
                return envelope.goodbye
            if answer.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and batch:
                self._shrink(batch)
                break
            self._fail(_cause(answer))
        return False

    def _settle(self, batch: Sequence[Spooled], outcome: Outcome) -> None:
        self.events.update(accepted=outcome.accepted, duplicate=outcome.duplicates, rejected=outcome.rejected)
        if outcome.errors and self._throttle.allows("rejected"):
            so_far, example = self.events["rejected"], outcome.errors[0].message
            log.warning("the daemon has rejected %d events so far, such as %s", so_far, example)
        self._spool.remove(batch, outcome.unapplied)
        self._spool.forget_earlier_runs()
        if self.failing:
            log.info("forwarding to %s works again", self._endpoint.name)
            self.failing = False
            self._throttle.forget("failing")

    def _shrink(self, batch: Sequence[Spooled]) -> None:
        if len(batch) > 1:
            self._batch_bytes //= 2
            return
        log.error(
            "dropped a request of %d events and %d bytes, which is more than %s takes; "
            "give this forwarder a limits.body_bytes that the daemon and any proxy allow",
            *(batch[0].events, batch[0].size, self._endpoint.name),
        )
        self.events["rejected"] += batch[0].events
        self._spool.remove(batch, [batch[0].number])

    def _fail(self, cause: str, error: Exception | None = None) -> None:
        self.failing = True
        if self._throttle.allows("failing"):
            log.warning("cannot forward to %s (%s); will retry", self._endpoint.name, cause, exc_info=error)

    def _pause(self, seconds: float) -> bool:
        """True if it was cut short. A drain has little time, so it tries more often."""
        hurried = self._hurry.wait(min(seconds, LINGER_SECONDS) if self._draining else seconds)
        self._hurry.clear()
        return hurried


def _cause(answer: Answer) -> str:
    """Never the answer's text, as a proxy's may quote our token."""
    return answer.cause if answer.status is None else f"HTTP {answer.status}{_HINTS.get(answer.status, '')}"
