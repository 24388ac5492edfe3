"""Listen on a port, and close the connections that clients hold without using them."""

import asyncio
import logging
import math
import os
import resource
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from aucwatch.errors import Failure
from aucwatch.web.replies import Handler

FIRST_REQUEST_SECONDS = 10.0
IDLE_SECONDS = 100.0
"""Longer than Go's clients keep an idle connection, so that KServe's logger, which never retries, hangs up first."""

DIRECT = web.AppKey[Mapping[tuple[str, str], Handler]]("direct")
"""By method and path, the handlers to call without aiohttp's router and middlewares, which cost more than an event."""

_MOST_CONNECTIONS = min(2000, resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 2 // 3)


def url_of(host: str, port: int, scheme: str = "http") -> str:
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


class _CurrentTls(ssl.SSLContext):
    """Gives each new connection the certificates of the moment, so that they change with the port still open."""

    current: Callable[[], ssl.SSLContext | None]

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        context = self.current()
        assert context is not None
        return context.wrap_bio(*arguments, **options)


class Connections:
    """aiohttp puts no bound on the wait for headers, on a client's reading of an answer, or on connections."""

    def __init__(self, server: web.Server) -> None:
        self._server = server
        self._deadlines: dict[web.RequestHandler, float] = {}
        self._accepted = 0

    def accept(self) -> web.RequestHandler:
        self._accepted += 1
        if self._accepted > _MOST_CONNECTIONS // 10:
            self.prune()
        return self._server()

    def renew(self, connection: web.RequestHandler, seconds: float) -> None:
        self._deadlines[connection] = time.monotonic() + seconds

    def prune(self) -> None:
        """Close those that have expired and, past the bound, those that are nearest to it."""
        self._accepted, now = 0, time.monotonic()
        known, fresh = self._deadlines, now + FIRST_REQUEST_SECONDS
        self._deadlines = {connection: known.get(connection, fresh) for connection in self._server.connections}
        connections = sorted(self._deadlines, key=self._deadlines.__getitem__)
        for place, connection in enumerate(connections):
            surplus = place < len(connections) - _MOST_CONNECTIONS
            if connection.transport is not None and (surplus or self._deadlines[connection] <= now):
                connection.transport.abort()


class _WithoutRequestText(logging.Filter):
    """aiohttp logs a malformed request with its text, which may hold the token."""

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        return not type(error).__module__.startswith("aiohttp.http_exceptions")


logging.getLogger("aiohttp.server").addFilter(_WithoutRequestText())


@asynccontextmanager
async def listening(
    app: web.Application,
    address: tuple[str, int],
    tls: Callable[[], ssl.SSLContext | None] = lambda: None,
    frugal: bool = False,
) -> AsyncIterator[str]:
    """Serve until the block ends, then let running requests finish. Gives the URL.

    `frugal` reads less at a time from each connection, which saves memory but is slow over a long distance.
    """

    async def in_use(request: web.Request) -> web.StreamResponse:
        connections.renew(request.protocol, math.inf)
        try:
            # The router is what answers `Expect: 100-continue`.
            handler = None if "Expect" in request.headers else direct.get((request.method, request.rel_url.raw_path))
            return await (handler or routed)(request)
        finally:
            connections.renew(request.protocol, IDLE_SECONDS)

    async def keep_pruning() -> None:
        while True:
            await asyncio.sleep(1)
            connections.prune()

    read_bytes = 2**13 if frugal else 2**16
    # No access log: a URL may hold the token.
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=3, read_bufsize=read_bytes)
    await runner.setup()
    assert runner.server is not None
    direct, routed, connections = app[DIRECT], runner.server.request_handler, Connections(runner.server)
    runner.server.request_handler = in_use  # type: ignore[assignment]
    secure: dict[str, Any] = {}
    if tls():
        secure = {"ssl": _CurrentTls(ssl.PROTOCOL_TLS_SERVER), "ssl_handshake_timeout": FIRST_REQUEST_SECONDS}
        secure["ssl"].current = tls
    try:
        server = await asyncio.get_running_loop().create_server(connections.accept, *address, backlog=1024, **secure)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise Failure(f"cannot listen on {url_of(*address)}: {cause}; choose another address with --listen") from None
    for each in server.sockets if frugal else ():
        each.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * read_bytes)
    closing = asyncio.create_task(keep_pruning())
    try:
        yield url_of(address[0], server.sockets[0].getsockname()[1], "https" if secure else "http")
    finally:
        closing.cancel()
        server.close()
        await runner.cleanup()
