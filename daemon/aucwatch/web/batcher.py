"""Group commit: the requests that come while one commit is being synced all go into the next."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from msgspec import Struct

from aucwatch.commit.rereads import Pass
from aucwatch.commit.submission import Receipt, Singles, Submission
from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode import RawBatch, parse_body
from aucwatch.decode.body import parse_singles
from aucwatch.errors import Failure
from aucwatch.service.daemon import Daemon

_MOST_REQUESTS = 128
_FEW_EVENTS = 300
_TURNS_OF_A_REQUEST = 5
"""Of the event loop, from one answer to that client's next request."""


Reading = tuple[str, FieldMapping, Settings]
"""A body's content type, and what else `parse_body` takes."""


class Unparsed(Struct):
    """A body that seems to be one event. Parsing one alone is mostly fixed costs, so it waits for the others."""

    body: bytes
    reading: Reading


Events = list[RawBatch] | Iterator[RawBatch] | Unparsed


class Write(Struct):
    place: str
    events: Events
    key: bytes | None
    upload: Sequence[Pass] = ()


Answer = asyncio.Future[Receipt]


class RequestBatcher:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._waiting: list[tuple[Write, Answer]] = []
        self._driver: asyncio.Task[None] | None = None
        self._has_large = False

    def submit(self, write: Write) -> Awaitable[Receipt]:
        if isinstance(write.events, list):
            self._has_large |= sum(map(len, write.events)) > _FEW_EVENTS
        elif not isinstance(write.events, Unparsed):
            return self._commit_alone(Submission(write.place, write.events, request=write.key, readings=write.upload))
        answer: Answer = asyncio.Future()
        self._waiting.append((write, answer))
        self._driver = self._driver or asyncio.create_task(self._drive())
        return answer

    async def _commit_alone(self, submission: Submission) -> Receipt:
        return (await asyncio.wrap_future(self._daemon.writer.submit([submission])))[0]

    async def _drive(self) -> None:
        try:
            while self._waiting:
                await self._let_others_join()
                group, self._waiting = self._waiting[:_MOST_REQUESTS], self._waiting[_MOST_REQUESTS:]
                self._has_large = False
                if submissions := list(_submissions(group)):
                    await self._commit(submissions)
        finally:
            self._driver = None

    async def _let_others_join(self) -> None:
        """Wait, on no timer, for small requests that are already on their way through the loop.

        The writer and the loop slow each other down when both are at work, so few large groups are quickest.
        """
        idle_turns = 0
        while (
            idle_turns < _TURNS_OF_A_REQUEST and (size := len(self._waiting)) < _MOST_REQUESTS and not self._has_large
        ):
            await asyncio.sleep(0)
            idle_turns = idle_turns + 1 if len(self._waiting) == size else 0

    async def _commit(self, group: list[tuple[Submission, Answer]]) -> None:
        try:
            receipts = await asyncio.wrap_future(self._daemon.writer.submit([each for each, _ in group]))
        except Failure as error:
            for _, answer in group:
                if not answer.cancelled():
                    answer.set_exception(type(error)(*error.args))
        else:
            for (_, answer), receipt in zip(group, receipts, strict=True):
                if not answer.cancelled():
                    answer.set_result(receipt)


def _submissions(group: list[tuple[Write, Answer]]) -> Iterator[tuple[Submission, Answer]]:
    """In the order in which they came. A write with nothing to commit is answered here."""
    for reading, alike in groupby(group, lambda each: getattr(each[0].events, "reading", None)):
        run = list(alike)
        bodies = [write.events.body for write, _ in run if isinstance(write.events, Unparsed)]
        singles = None
        with suppress(Exception):  # Parsing each alone shows whose fault it is.
            singles = Singles(raw) if reading and (raw := parse_singles(bodies, *reading[1:])) else None
        for write, answer in run:
            if events := singles or _own_events(write, answer):
                yield Submission(write.place, events, request=write.key, readings=write.upload), answer


def _own_events(write: Write, answer: Answer) -> list[RawBatch]:
    events = write.events
    try:
        raw_batches = [parse_body(events.body, *events.reading)] if isinstance(events, Unparsed) else list(events)
    except Exception as error:  # It is this request's alone.
        if not answer.cancelled():
            answer.set_exception(error)
        return []
    if any(raw_batches):
        return raw_batches
    if not answer.cancelled():
        answer.set_result(Receipt())
    return []
