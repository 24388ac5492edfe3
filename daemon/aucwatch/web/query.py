"""The routes that ask the history."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from aucwatch.monitor.engine import Engine
from aucwatch.query.answers import answer, pair_text
from aucwatch.query.parameters import PARAMETERS, Kind
from aucwatch.service.daemon import Daemon
from aucwatch.service.guards import Role
from aucwatch.web.answers import Streamed, in_short_turns
from aucwatch.web.openapi import JSON, Route
from aucwatch.web.replies import Handler, Refusal, json_reply

MOST_QUEUED = 16
"""Questions are worked on one at a time, since each may hold `limits.window_pairs` pairs. So many may be in hand."""
_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8"}


class Questions:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._turn, self._queued = daemon, asyncio.Lock(), 0
        self._exports = {name: Streamed(content_type) for name, content_type in _TYPES.items()}

    def routes(self) -> list[Route]:
        def route(kind: Kind, role: Role, handler: Handler, summary: str, answer: str = JSON) -> Route:
            query = {each.name: each.help + " Repeatable." * each.repeatable for each in PARAMETERS[kind]}
            required = [each.name for each in PARAMETERS[kind] if each.required]
            return Route("GET", f"/v1/{kind}", role, handler, summary, query, required, answer=answer, streamed=True)

        # A filter can narrow any answer to one prediction, and so to its score.
        return [
            route("query", "private", partial(self._ask, "query"), "The figures of any part of the history."),
            route("pairs", "private", self._export, "The joined rows.", _TYPES["jsonl"]),
            route("slices", "private", partial(self._ask, "slices"), "Where the AUC fell."),
            route("gate", "private", partial(self._ask, "gate"), "Whether a version may be promoted."),
        ]

    async def _ask(self, kind: Kind, request: web.Request) -> web.StreamResponse:
        given = list(request.query.items())
        async with self._in_hand(), self._turn:
            return json_reply(await in_short_turns(lambda: answer(*self._history(), kind, given)))

    async def _export(self, request: web.Request) -> web.StreamResponse:
        given = list(request.query.items())
        async with self._in_hand():
            async with self._turn:
                pieces = await in_short_turns(lambda: pair_text(*self._history(), given))
            return await self._exports[request.query.get("format", "jsonl")].answer(request, lambda: pieces)

    def _history(self) -> tuple[Engine, frozenset[str]]:
        view = self._daemon.view()
        return view.engine, view.hidden

    @asynccontextmanager
    async def _in_hand(self) -> AsyncIterator[None]:
        if self._queued >= MOST_QUEUED:
            message = f"{MOST_QUEUED} questions are being answered or are waiting; ask again soon"
            raise Refusal(503, "busy", message, {"Retry-After": "5"})
        self._queued += 1
        try:
            yield
        finally:
            self._queued -= 1
