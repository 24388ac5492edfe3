"""`GET /v1/sketch`: window contents, streamed to a pool."""

import secrets

from aiohttp import web

from aucwatch.pool.sketch.format import CONTENT_TYPE
from aucwatch.pool.sketch.offer import sketch_pieces
from aucwatch.service.daemon import RELEASE, Daemon
from aucwatch.web.answers import Streamed
from aucwatch.web.reads import selection_of


class Sketches:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._identity = daemon, secrets.token_hex(16)
        self._answers = Streamed("sketcher", CONTENT_TYPE)

    async def get(self, request: web.Request) -> web.StreamResponse:
        selection, daemon = selection_of(request), self._daemon
        return await self._answers.answer(
            request, lambda: sketch_pieces(daemon.engine, daemon.now(), selection, self._identity, RELEASE)
        )
