"""Make large answers off the event loop, in bounded memory, and hang up on a client that stops reading one."""

import asyncio
import re
import sys
import zlib
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from aiohttp import web

T = TypeVar("T")

PIECE = 2**17
STALL_SECONDS = 5.0
_STREAMS_AT_ONCE = 2
_USUAL_TURN, _SHORT_TURN = sys.getswitchinterval(), 0.0001
_TAKES_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(?![.\d]*[1-9]))", re.IGNORECASE)

_making: set[object] = set()


async def in_short_turns(make: Callable[[], T]) -> T:
    """Threads take short turns meanwhile. After each system call, the loop waits out a turn of every busy one."""
    _making.add(job := object())
    sys.setswitchinterval(_SHORT_TURN)
    try:
        return await asyncio.to_thread(make)
    finally:
        _making.remove(job)
        if not _making:
            sys.setswitchinterval(_USUAL_TURN)


class Shared:
    """Makes one answer at a time. Like requests that queue up share one, which is begun after all of them came."""

    def __init__(self, content_type: str) -> None:
        self._content_type = content_type
        self._turn = asyncio.Lock()
        self._queued: dict[Hashable, asyncio.Task[list[bytes]]] = {}

    async def answer(
        self, request: web.Request, question: Hashable, make: Callable[[], Iterable[bytes]]
    ) -> web.StreamResponse:
        headers = {"Content-Type": self._content_type, "Vary": "Accept-Encoding"}
        if packed := _TAKES_GZIP.search(request.headers.get("Accept-Encoding", "")) is not None:
            headers["Content-Encoding"] = "gzip"
        question = question, packed

        async def in_turn() -> list[bytes]:
            async with self._turn:
                del self._queued[question]
                return await in_short_turns(lambda: _gathered(make(), packed))

        if question not in self._queued:
            self._queued[question] = asyncio.create_task(in_turn())
        pieces = await asyncio.shield(self._queued[question])
        if (length := sum(map(len, pieces))) <= PIECE:
            return web.Response(body=b"".join(pieces), headers=headers)
        # A little at a time, as each connection holds a copy of what it has been given and not yet sent.
        reply = web.StreamResponse(headers=headers)
        reply.content_length = length
        with _hanging_up(request):
            await reply.prepare(request)
            for piece in pieces if request.method != "HEAD" else ():
                for start in range(0, len(piece), PIECE):
                    await asyncio.wait_for(reply.write(piece[start : start + PIECE]), STALL_SECONDS)
        return reply


def _gathered(pieces: Iterable[bytes], packed: bool) -> list[bytes]:
    try:
        if not packed:
            return list(pieces)
        packer = zlib.compressobj(1, wbits=16 + zlib.MAX_WBITS)
        return [*filter(None, map(packer.compress, pieces)), packer.flush()]
    finally:
        if isinstance(pieces, Generator):  # If memory has run out, it must not keep its locks.
            pieces.close()


class Streamed:
    """Makes an answer no faster than its client reads it."""

    def __init__(self, content_type: str) -> None:
        self._headers = {"Content-Type": content_type}
        # Each answer holds the copy of a window for as long as its client takes to read it.
        self._turn = asyncio.Semaphore(_STREAMS_AT_ONCE)

    async def answer(self, request: web.Request, begin: Callable[[], Iterator[bytes]]) -> web.StreamResponse:
        reply = web.StreamResponse(headers=self._headers)
        async with self._turn:
            pieces = begin()
            with _hanging_up(request):
                await reply.prepare(request)
                while piece := await in_short_turns(partial(next, pieces, b"")):
                    await asyncio.wait_for(reply.write(piece), STALL_SECONDS)
        return reply


@contextmanager
def _hanging_up(request: web.Request) -> Iterator[None]:
    try:
        yield
    except (TimeoutError, ConnectionError):
        if request.transport is not None:
            request.transport.abort()
