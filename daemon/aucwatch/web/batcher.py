"""Group commit: the requests that come while one commit is being synced all go into the next."""

import asyncio

from aucwatch.errors import Failure
from aucwatch.service.daemon import Daemon
from aucwatch.writer.submission import Receipt, Submission

_MOST_REQUESTS = 128
_FEW_EVENTS = 300
_TURNS_OF_A_REQUEST = 5
"""Of the event loop, from one answer to that client's next request."""


class RequestBatcher:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._waiting: list[tuple[Submission, asyncio.Future[Receipt]]] = []
        self._driver: asyncio.Task[None] | None = None
        self._has_large = False

    async def submit(self, submission: Submission) -> Receipt:
        if not isinstance(submission.events, list):
            return (await asyncio.wrap_future(self._daemon.writer.submit([submission])))[0]
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Receipt] = loop.create_future()
        self._waiting.append((submission, answer))
        self._has_large |= sum(map(len, submission.events)) > _FEW_EVENTS
        self._driver = self._driver or loop.create_task(self._drive())
        return await answer

    async def _drive(self) -> None:
        try:
            while self._waiting:
                await self._let_others_join()
                group, self._waiting = self._waiting[:_MOST_REQUESTS], self._waiting[_MOST_REQUESTS:]
                self._has_large = False
                await self._commit(group)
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

    async def _commit(self, group: list[tuple[Submission, asyncio.Future[Receipt]]]) -> None:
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
