"""The status page. The routes under /-/page/ are its own, and may change in any release."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from aiohttp import web

from aucwatch.export.view import Selection
from aucwatch.page.detail import read_detail
from aucwatch.page.document import document, plotly_file
from aucwatch.page.example import curl_arguments
from aucwatch.page.history import AucHistory
from aucwatch.page.overview import read_overview
from aucwatch.service.daemon import Daemon
from aucwatch.streams.stream import StreamKey
from aucwatch.web.replies import json_reply

log = logging.getLogger(__name__)

T = TypeVar("T")

_SAMPLE_EVERY = 1.0
_REST_PER_WORK = 50
"""Between samples the daemon rests this many times as long as one takes, which holds sampling to 2% of a core."""


class Page:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._history = daemon, AucHistory(live=True)
        self._turn = asyncio.Lock()

    def add_to(self, app: web.Application) -> None:
        app.cleanup_ctx.append(self._sampling)
        app.add_routes(
            [
                web.get("/", self._document),
                web.get("/-/page/overview", self._overview),
                web.get("/-/page/detail", self._detail),
                web.get("/-/page/plotly.js", self._plotly),
            ]
        )

    async def _off_loop(self, work: Callable[[], T]) -> T:
        async with self._turn:
            return await asyncio.to_thread(work)

    async def _document(self, _: web.Request) -> web.Response:
        return web.Response(text=await self._off_loop(lambda: document("Status")), content_type="text/html")

    async def _plotly(self, _: web.Request) -> web.FileResponse:
        headers = {"Content-Type": "text/javascript; charset=utf-8", "Cache-Control": "no-cache"}
        return web.FileResponse(await self._off_loop(plotly_file), headers=headers)

    async def _overview(self, _: web.Request) -> web.Response:
        daemon = self._daemon

        def read() -> web.Response:
            overview = read_overview(daemon.view(), daemon.recorder.rejections.latest.copy())
            return json_reply(overview | {"refusal": daemon.recorder.refusal, "curl": curl_arguments(daemon.config)})

        return await self._off_loop(read)

    async def _detail(self, request: web.Request) -> web.Response:
        daemon, window = self._daemon, request.query.get("window", "")
        key = StreamKey(*(request.query.get(name, "") for name in StreamKey._fields))
        return await self._off_loop(
            lambda: json_reply(read_detail(daemon.view(Selection(key.model)), self._history, key, window))
        )

    async def _sampling(self, _: web.Application) -> AsyncIterator[None]:
        async def keep_sampling() -> None:
            # The median, so that one slow sample, as when a detector is first loaded, leaves no gap in the history.
            took = deque([0.0] * 3, maxlen=3)
            try:
                while True:
                    await asyncio.sleep(max(_SAMPLE_EVERY, _REST_PER_WORK * sorted(took)[1]))
                    took.append(await self._off_loop(self._sample))
            except Exception:
                log.exception("the status page has stopped recording the AUC over time")

        task = asyncio.create_task(keep_sampling())
        yield
        task.cancel()

    def _sample(self) -> float:
        """Returns the processor time that it took."""
        began = time.thread_time()
        if self._daemon.ready:
            self._history.sample(self._daemon.view())
        return time.thread_time() - began
