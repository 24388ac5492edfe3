"""The routes that only read."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from typing import TypeVar

from aiohttp import web

from aucwatch.export.metrics import CONTENT_TYPE
from aucwatch.export.report import read_curves
from aucwatch.export.windows import Selection
from aucwatch.service.daemon import Daemon
from aucwatch.web.replies import Refusal, json_reply

T = TypeVar("T")

_FILTERS = [field.name for field in fields(Selection)]


def selection_of(request: web.Request) -> Selection:
    if unknown := request.query.keys() - set(_FILTERS):
        raise Refusal(400, "bad_request", f"unknown filter {min(unknown)!r}; the filters are {', '.join(_FILTERS)}")
    return Selection(**{name: request.query[name] for name in request.query})


class Reads:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        # Scrapes have a thread of their own, so that they never queue behind people's queries.
        self._scraper, self._reader = ThreadPoolExecutor(1, "scraper"), ThreadPoolExecutor(1, "reader")

    async def off_loop(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._reader, work)

    async def metrics(self, _: web.Request) -> web.Response:
        body = await asyncio.get_running_loop().run_in_executor(self._scraper, self._daemon.metrics)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})

    async def report(self, request: web.Request) -> web.Response:
        selection = selection_of(request)
        return await self.off_loop(lambda: json_reply(self._daemon.report(selection).as_json()))

    async def curves(self, request: web.Request) -> web.Response:
        selection, daemon = selection_of(request), self._daemon
        return await self.off_loop(lambda: json_reply(read_curves(daemon.engine, daemon.now(), selection)))

    async def healthy(self, _: web.Request) -> web.Response:
        return web.Response(text="aucwatch is healthy.\n")

    async def ready(self, _: web.Request) -> web.Response:
        return web.Response(text="aucwatch is ready.\n")
