"""Get one request to the daemon exactly once."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus

import msgspec

from aucwatch.client._post import Answer, Endpoint
from aucwatch.commands.send.chunks import Request
from aucwatch.commit.submission import Receipt
from aucwatch.errors import Failure
from aucwatch.events import Reason, Rejection
from aucwatch.replay.terminal import printable, say

_MAY_BE_STARTING = 5.0
"""Seconds for a daemon that was started by the command before."""


class _Refusal(msgspec.Struct):
    error: str


@dataclass(frozen=True)
class Delivered:
    receipt: Receipt
    request: Request
    """The one that was answered, which may be a part of the one given."""
    repeated: bool = False
    """The reply to an earlier try was lost, and the daemon had applied it: the duplicates are this run's own."""


class Sender:
    def __init__(self, endpoint: Endpoint, patience: float, sleep: Callable[[float], None] = time.sleep) -> None:
        """`patience` is how many seconds to go on trying one request."""
        self._endpoint, self._patience, self._sleep = endpoint, patience, sleep
        self._has_connected = self._was_admitted = False
        self._too_large = math.inf

    def deliver(self, request: Request) -> Iterator[Delivered]:
        if len(request.body) < self._too_large:
            answer, maybe_applied = self._post(request)
            if answer.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                receipt = self._receipt(answer, request)
                yield Delivered(receipt, request, maybe_applied and not receipt.accepted)
                return
            self._too_large = len(request.body)
        if sum(len(chunk.events) for chunk in request.chunks) == 1:
            message = "the event alone is larger than the daemon takes in one request (limits.body_bytes)"
            yield Delivered(Receipt(0, 0, 1, [Rejection(0, Reason.LINE_TOO_LONG, message)]), request)
            return
        for half in request.halves():
            yield from self.deliver(half)

    def _post(self, request: Request) -> tuple[Answer, bool]:
        """The first answer that trying again would not change, and whether an earlier try may have been applied."""
        waited, maybe_applied, tried_at = 0.0, False, time.monotonic()

        def pause(seconds: float) -> None:
            nonlocal waited, tried_at
            self._sleep(seconds := min(seconds, self._patience - waited))
            waited, tried_at = waited + seconds, time.monotonic()

        for tries, answer in enumerate(self._endpoint.retry(request.body, request.key, pause, request.upload)):
            self._has_connected |= answer.connected
            if not self._has_connected:
                if (waited := waited + time.monotonic() - tried_at) < min(_MAY_BE_STARTING, self._patience):
                    continue
                raise Failure(f"cannot reach a daemon at {self._endpoint.name}; check --url ({_cause(answer)})")
            # A token that worked a moment ago is being rotated, and its file is read again for each try.
            if not (answer.may_pass or (answer.unauthorized and self._was_admitted)):
                self._was_admitted |= not answer.unauthorized
                break
            maybe_applied |= answer.connected and answer.status not in (401, 403, 408, 429, 503)
            if (waited := waited + time.monotonic() - tried_at) >= self._patience:
                raise Failure(f"gave up on {self._endpoint.name} after {waited:.0f} s ({_cause(answer)})")
            if not tries:
                say(f"trying again for up to {self._patience:g} s ({_cause(answer)})")
        return answer, maybe_applied

    def _receipt(self, answer: Answer, request: Request) -> Receipt:
        name = self._endpoint.name
        if answer.unauthorized:
            raise Failure(f"{name} wants its token, from --token-file or AUCWATCH_TOKEN ({_cause(answer)})")
        if answer.rejected is None:
            place = (first := request.chunks[0]).source.place(first.lines[0])
            raise Failure(f"{name} did not take the events from {place} ({_cause(answer)})")
        return msgspec.json.decode(answer.content, type=Receipt)


def _cause(answer: Answer) -> str:
    if answer.status is None:
        return printable(answer.cause)
    try:
        said = msgspec.json.decode(answer.content, type=_Refusal).error
    except (msgspec.DecodeError, UnicodeError):
        return f"HTTP {answer.status}{'' if answer.may_pass else '; is that the address of aucwatch?'}"
    return f"HTTP {answer.status}: {printable(said[:1000])}"
