"""Read request bodies within a memory budget. Past it, senders are slowed down by not being read."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web

from aucwatch.config.model import MIB
from aucwatch.web.replies import Refusal

SMALL_BODY = 64 * 1024
_BUDGET = 16 * MIB


class Bodies:
    silence_seconds = 10.0
    whole_body_seconds = 120.0

    def __init__(self) -> None:
        self._held = 0
        # One body at a time may go past the budget, so that half-read bodies cannot all wait for each other.
        self._overdraft = asyncio.Lock()
        # Only the first in line is woken when a body is done with, however many wait.
        self._line, self._freed = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def read(self, request: web.Request, limit: int) -> AsyncIterator[bytes]:
        """The body as sent. It counts against the budget until the block ends."""
        _require_within(request.content_length or 0, limit)
        if request.content.is_eof() and request.content.total_bytes <= min(limit, SMALL_BODY):
            yield request.content.read_nowait()
            return
        parts: list[bytes] = []
        size, overdrawn, patience = 0, False, self.whole_body_seconds
        clock = asyncio.get_running_loop().time
        async with AsyncExitStack() as held:
            try:
                while not request.content.at_eof():
                    if size > SMALL_BODY and self._held > _BUDGET and not overdrawn:
                        overdrawn = await self._wait_for_room(held)
                    asked = clock()
                    parts.append(await _next_part(request, min(self.silence_seconds, patience)))
                    patience -= clock() - asked
                    size += len(parts[-1])
                    self._held += len(parts[-1])
                    _require_within(size, limit)
                body, parts = b"".join(parts), []
                yield body
            finally:
                self._held -= size
                self._freed.set()

    async def _wait_for_room(self, held: AsyncExitStack) -> bool:
        async with self._line:
            while self._held > _BUDGET:
                if not self._overdraft.locked():
                    await held.enter_async_context(self._overdraft)
                    return True
                self._freed.clear()
                await self._freed.wait()
        return False


async def _next_part(request: web.Request, seconds: float) -> bytes:
    try:
        async with asyncio.timeout(seconds):
            return await request.content.readany()
    except TimeoutError:
        raise Refusal(408, "slow_client", "the body came too slowly; nothing was applied") from None
    except (ConnectionError, web.RequestPayloadError):
        raise Refusal(400, "bad_request", "the body broke off; nothing was applied") from None


def _require_within(size: int, limit: int) -> None:
    if size > limit:
        message = f"the body is larger than limits.body_bytes ({limit:,}); send it in parts, as `aucwatch send` does"
        raise Refusal(413, "body_too_large", message)
