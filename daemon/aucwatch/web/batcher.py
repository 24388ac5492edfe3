"""Take small deliveries to the writer together. Crossing to its thread and back costs more than one event does."""

import asyncio

from aucwatch.errors import Failure
from aucwatch.service.daemon import Daemon
from aucwatch.service.recorder import Delivery
from aucwatch.sources.intake import Receipt

_MOST_DELIVERIES = 128
_TURNS_OF_A_REQUEST = 5
"""Of the loop, from one answer to that client's next delivery."""


class RequestBatcher:
    """One group is with the writer at a time, and the next gathers meanwhile."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._waiting: list[tuple[Delivery, asyncio.Future[Receipt]]] = []
        self._driver: asyncio.Task[None] | None = None

    def deliver(self, delivery: Delivery) -> asyncio.Future[Receipt]:
        loop = asyncio.get_running_loop()
        self._waiting.append((delivery, answer := loop.create_future()))
        self._driver = self._driver or loop.create_task(self._drive())
        return answer

    async def _drive(self) -> None:
        try:
            while self._waiting:
                await self._let_others_board()
                group, self._waiting = self._waiting[:_MOST_DELIVERIES], self._waiting[_MOST_DELIVERIES:]
                await self._take(group)
        finally:
            self._driver = None

    async def _let_others_board(self) -> None:
        """Wait, on no timer, for requests that are already on their way through the loop.

        The writer and the loop slow each other down when both are at work, so few large groups are quickest.
        """
        idle_turns = 0
        while idle_turns < _TURNS_OF_A_REQUEST and (aboard := len(self._waiting)) < _MOST_DELIVERIES:
            await asyncio.sleep(0)
            idle_turns = idle_turns + 1 if len(self._waiting) == aboard else 0

    async def _take(self, group: list[tuple[Delivery, asyncio.Future[Receipt]]]) -> None:
        deliveries, writer = [delivery for delivery, _ in group], self._daemon.writer
        try:
            receipts = await asyncio.wrap_future(writer.call(lambda: writer.recorder.record(deliveries)))
        except Failure as error:
            for _, answer in group:
                if not answer.cancelled():
                    answer.set_exception(type(error)(*error.args))
        else:
            for (_, answer), receipt in zip(group, receipts, strict=True):
                if not answer.cancelled():
                    answer.set_result(receipt)
