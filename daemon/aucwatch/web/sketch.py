"""`GET /v1/sketch`: window contents, streamed to a pool."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web

from aucwatch.service.daemon import RELEASE, Daemon
from aucwatch.sketch.format import CONTENT_TYPE
from aucwatch.sketch.offer import sketch_pieces
from aucwatch.web.reads import selection_of

STALL_SECONDS = 5.0
_AT_ONCE = 2


class Sketches:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._identity = daemon, secrets.token_hex(16)
        self._thread = ThreadPoolExecutor(1, "sketcher")
        # Each answer holds the copy of a window for as long as its client takes to read it.
        self._turn = asyncio.Semaphore(_AT_ONCE)

    async def get(self, request: web.Request) -> web.StreamResponse:
        selection, daemon, loop = selection_of(request), self._daemon, asyncio.get_running_loop()
        reply = web.StreamResponse(headers={"Content-Type": CONTENT_TYPE})
        async with self._turn:
            pieces = sketch_pieces(daemon.engine, daemon.now(), selection, self._identity, RELEASE)
            try:
                await reply.prepare(request)
                while piece := await loop.run_in_executor(self._thread, next, pieces, b""):
                    await asyncio.wait_for(reply.write(piece), STALL_SECONDS)
            except (TimeoutError, ConnectionError):
                if request.transport is not None:
                    request.transport.abort()
        return reply
