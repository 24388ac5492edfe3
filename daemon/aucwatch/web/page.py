"""The status page and its timeline. The routes under /-/page/ are its own, and may change in any release."""

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TypeVar

from aiohttp import web
from msgspec import json

from aucwatch.errors import WritesRefused
from aucwatch.export.cautions import some_of
from aucwatch.export.view import Selection
from aucwatch.monitor.commands import Forget
from aucwatch.monitor.stream import StreamKey
from aucwatch.page import html_report
from aucwatch.page.document import document, plotly_file
from aucwatch.page.saved import SavedTimeline
from aucwatch.page.timeline import Timelines
from aucwatch.page.views import curl_arguments, read_detail, read_overview
from aucwatch.service.daemon import Daemon
from aucwatch.web.answers import PIECE, Streamed, in_short_turns
from aucwatch.web.reads import selection_of
from aucwatch.web.replies import Refusal, json_reply

log = logging.getLogger(__name__)

T = TypeVar("T")

_SAMPLE_EVERY = 1.0
_REST_PER_WORK = 50
"""Between samples the daemon rests this many times as long as one takes, which holds sampling to 2% of a core."""


class Page:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._timeline = daemon, Timelines(live=True)
        self._saved: SavedTimeline | None = None
        self._turn, self._answers = threading.Lock(), Streamed("application/json")
        self._queue = asyncio.Lock()

    def add_to(self, app: web.Application) -> None:
        app.cleanup_ctx.append(self._sampling)
        app.add_routes(
            [
                web.get("/", self._document),
                web.get("/-/page/overview", self._overview),
                web.get("/-/page/detail", self._detail),
                web.get("/-/page/plotly.js", self._plotly),
                web.get("/v1/history", self._past, allow_head=False),
            ]
        )

    async def _off_loop(self, work: Callable[[], T]) -> T:
        def in_turn() -> T:
            # A thread goes on when its task is cancelled, so the queue alone would not keep the last save apart.
            with self._turn:
                if self._saved is None and self._daemon.ready and not self._daemon.in_memory:
                    self._saved = SavedTimeline(self._daemon.writer, self._timeline)
                return work()

        async with self._queue:
            return await in_short_turns(in_turn)

    async def forget(self, model: str, version: str | None) -> None:
        """Delete a model or a version. Its timeline goes first, so that the same rewrite of the database erases it."""

        def delete() -> None:
            self._timeline.forget(model, version)
            if self._saved:
                self._saved.save()
            self._daemon.writer.execute(Forget([model], version)).result()

        await self._off_loop(delete)

    async def report(self, request: web.Request) -> web.Response:
        daemon, model = self._daemon, request.query.get("model")
        if unknown := request.query.keys() - {"model"}:
            raise Refusal(400, "bad_request", f"unknown filter {min(unknown)!r}; the only filter is model")

        def make() -> bytes:
            view, rejections = daemon.view(), daemon.recorder.rejections.latest.copy()
            models = sorted({repr(name) for name, _ in view.versions})
            if model is not None and repr(model) not in models:
                there = f"there are {some_of(models)}" if models else "no model has sent a score"
                raise Refusal(404, "not_found", f"no model is called {model!r}; {there}")
            if model is not None and len(models) > 1:
                view = daemon.view(Selection(model))
            view.notices += daemon.reference_warnings
            title = "All models" if model is None else f"Model {model}"
            return html_report(view, self._timeline, title, rejections, config=daemon.config).encode()

        return web.Response(body=await self._off_loop(make), content_type="text/html", charset="utf-8")

    async def _document(self, _: web.Request) -> web.Response:
        return web.Response(text=await self._off_loop(lambda: document("Status")), content_type="text/html")

    async def _plotly(self, _: web.Request) -> web.FileResponse:
        headers = {"Content-Type": "text/javascript; charset=utf-8", "Cache-Control": "no-cache"}
        return web.FileResponse(await self._off_loop(plotly_file), headers=headers)

    async def _overview(self, _: web.Request) -> web.Response:
        daemon, refused = self._daemon, dict(+self._daemon.refused_requests)

        def read() -> web.Response:
            overview = read_overview(daemon.view(may_lag=True), daemon.recorder.rejections.latest)
            own = {"refusal": daemon.recorder.refusal, "refused_requests": refused}
            return json_reply(
                overview | own | {"curl": curl_arguments(daemon.config, daemon.guards.needs_token("write"))}
            )

        return await self._off_loop(read)

    async def _detail(self, request: web.Request) -> web.Response:
        daemon, window = self._daemon, request.query.get("window", "")
        key = StreamKey(*(request.query.get(name, "") for name in StreamKey._fields))
        return await self._off_loop(
            lambda: json_reply(
                read_detail(daemon.view(Selection(key.model), may_lag=True), self._timeline, key, window)
            )
        )

    async def _past(self, request: web.Request) -> web.StreamResponse:
        selection = selection_of(request)

        def pieces() -> Iterator[bytes]:
            text = bytearray(b'{"history":[')
            for place, row in enumerate(self._timeline.rows(self._daemon.view(selection))):
                text += (b"," if place else b"") + json.encode(row)
                if len(text) >= PIECE:
                    yield bytes(text)
                    text.clear()
            yield bytes(text) + b"]}\n"

        await self._off_loop(self._sample)
        return await self._answers.answer(request, pieces)

    async def _sampling(self, _: web.Application) -> AsyncIterator[None]:
        async def keep_sampling() -> None:
            # The median, so that one slow sample, as when a detector is first loaded, leaves no gap in the timeline.
            took = deque([0.0] * 3, maxlen=3)
            try:
                while True:
                    await asyncio.sleep(max(_SAMPLE_EVERY, _REST_PER_WORK * sorted(took)[1]))
                    took.append(await self._off_loop(lambda: self._sample(may_lag=True)))
            except WritesRefused:  # The writer has stopped, and so will the daemon.
                pass
            except Exception:
                log.exception("the status page has stopped recording the AUC over time")

        task = asyncio.create_task(keep_sampling())
        yield
        task.cancel()
        try:
            await self._off_loop(self._save_last)
        except Exception as error:  # It must not hide why the daemon is stopping.
            log.warning("the newest timeline of the status page was not saved: %s", error)

    def _save_last(self) -> None:
        if self._saved:
            self._sample()
            self._saved.save()

    def _sample(self, may_lag: bool = False) -> float:
        """Returns the processor time that it took."""
        began = time.thread_time()
        if self._daemon.ready:
            self._timeline.sample(view := self._daemon.view(may_lag=may_lag))
            self._timeline.fill_in(view, at_once=not may_lag)
            if self._saved:
                self._saved.save_if_due()
        return time.thread_time() - began
