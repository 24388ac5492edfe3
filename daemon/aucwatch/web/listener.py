"""Listen on a port, and close the connections that clients hold without using them."""

import asyncio
import logging
import os
import resource
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from aucwatch.errors import Failure
from aucwatch.web.replies import Handler

FIRST_REQUEST_SECONDS = 10.0
IDLE_SECONDS = 100.0
"""Longer than Go's clients keep an idle connection, so that KServe's logger, which never retries, hangs up first."""

_MOST_CONNECTIONS = min(2000, resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4)


def url_of(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Connections:
    """aiohttp puts no bound on the wait for headers, on a client's reading of an answer, or on connections."""

    def __init__(self, server: web.Server) -> None:
        self._server = server
        self._deadlines: dict[web.RequestHandler, float] = {}
        """The longest unused comes first."""

    def accept(self) -> web.RequestHandler:
        if len(self._deadlines) >= _MOST_CONNECTIONS:
            self.close_expired(time.monotonic())
        if len(self._deadlines) >= _MOST_CONNECTIONS:
            self._close(next(iter(self._deadlines)))
        connection = self._server()
        self._deadlines[connection] = time.monotonic() + FIRST_REQUEST_SECONDS
        return connection

    def renew(self, connection: web.RequestHandler, seconds: float) -> None:
        if self._deadlines.pop(connection, None) is not None:
            self._deadlines[connection] = time.monotonic() + seconds

    def close_expired(self, now: float) -> None:
        for connection, deadline in list(self._deadlines.items()):
            # A connection has no transport for an instant after it is accepted, and again once it has closed.
            just_accepted = abs(deadline - FIRST_REQUEST_SECONDS - now) < 1
            if deadline <= now or (connection.transport is None and not just_accepted):
                self._close(connection)

    def _close(self, connection: web.RequestHandler) -> None:
        del self._deadlines[connection]
        if connection.transport is not None:
            connection.transport.abort()


class _WithoutRequestText(logging.Filter):
    """aiohttp logs a malformed request with its text, which may hold the token."""

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        return not type(error).__module__.startswith("aiohttp.http_exceptions")


logging.getLogger("aiohttp.server").addFilter(_WithoutRequestText())


@asynccontextmanager
async def listening(app: web.Application, address: tuple[str, int]) -> AsyncIterator[str]:
    """Serve until the block ends, then let running requests finish. Gives the URL."""

    @web.middleware
    async def in_use(request: web.Request, handler: Handler) -> web.StreamResponse:
        connections.renew(request.protocol, float("inf"))
        try:
            return await handler(request)
        finally:
            connections.renew(request.protocol, IDLE_SECONDS)

    async def close_expired() -> None:
        while True:
            await asyncio.sleep(1)
            connections.close_expired(time.monotonic())

    app.middlewares.insert(0, in_use)
    # No access log: a URL may hold the token.
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=3, read_bufsize=2**16)
    await runner.setup()
    assert runner.server is not None
    connections = Connections(runner.server)
    try:
        server = await asyncio.get_running_loop().create_server(connections.accept, *address, backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Failure(f"cannot listen on {url_of(*address)}: {cause}; choose another address with --listen") from None
    closing = asyncio.create_task(close_expired())
    try:
        yield url_of(address[0], server.sockets[0].getsockname()[1])
    finally:
        closing.cancel()
        server.close()
        await runner.cleanup()
