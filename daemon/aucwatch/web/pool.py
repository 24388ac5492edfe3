"""Fetch on a timer, and serve the latest survey for as long as it is fresh.

A timer keeps the load on the replicas the same however many people ask, and a replica that hangs delays no scrape.
"""

import asyncio
import logging
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

import uvloop
from aiohttp import web

from aucwatch.export.exposition import CONTENT_TYPE, render
from aucwatch.pool.fetch import fetch_all
from aucwatch.pool.snapshot import PoolSnapshot
from aucwatch.pool.targets import Resolver, Target, resolve
from aucwatch.web.listener import listening
from aucwatch.web.reads import selection_of
from aucwatch.web.replies import Handler, Refusal, json_reply

log = logging.getLogger(__name__)


@dataclass
class Pool:
    targets: list[Target]
    interval: float
    timeout: float
    expect: int = 1
    resolver: Resolver = resolve
    now: Callable[[], float] = time.time
    _snapshot: PoolSnapshot | None = None

    async def fetch(self) -> None:
        began = self.now()
        replicas, sketches = await fetch_all(self.targets, self.resolver, self.timeout)
        snapshot = await asyncio.to_thread(PoolSnapshot.of, began, replicas, sketches, self.expect)
        before, self._snapshot = self._snapshot, snapshot
        known = set(before.troubles() if before else ())
        for trouble in snapshot.troubles():
            if trouble not in known:
                log.warning("%s", trouble)
        if snapshot.complete and not (before and before.complete and before.up == snapshot.up):
            log.info("the pool is complete, with %d of %d replicas", snapshot.up, snapshot.expected)

    async def keep_fetching(self) -> None:
        """Call after the first fetch."""
        took = 0.0
        while True:
            await asyncio.sleep(max(self.interval - took, self.interval / 10))
            began = time.monotonic()
            await self.fetch()
            took = time.monotonic() - began

    def current(self) -> PoolSnapshot:
        if self._snapshot is None:
            raise Refusal(503, "not_ready", "the first fetch has not ended", {"Retry-After": "5"})
        if (age := self.now() - self._snapshot.time) > 2 * (self.interval + self.timeout):
            raise Refusal(503, "stale", f"the latest figures are {age:.0f} s old; if this lasts, raise --interval")
        return self._snapshot


def build_app(pool: Pool) -> web.Application:
    @web.middleware
    async def refusing(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except Refusal as refusal:
            return refusal.reply()

    async def metrics(_: web.Request) -> web.Response:
        body = await asyncio.to_thread(render, pool.current().families())
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})

    async def report(request: web.Request) -> web.Response:
        selection, snapshot = selection_of(request), pool.current()
        return await asyncio.to_thread(lambda: json_reply(snapshot.report(selection)))

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="aucwatch pool is healthy.\n")

    async def ready(_: web.Request) -> web.Response:
        # Also with replicas missing: a pool that is taken out of service cannot tell anyone so.
        pool.current()
        return web.Response(text="aucwatch pool is ready.\n")

    app = web.Application(middlewares=[refusing])
    routes = {"/metrics": metrics, "/v1/report": report, "/-/healthy": healthy, "/-/ready": ready}
    app.add_routes([web.get(path, handler) for path, handler in routes.items()])
    return app


def run(pool: Pool, address: tuple[str, int]) -> None:
    """Serve until SIGTERM or Ctrl-C."""

    async def serve() -> None:
        async with listening(build_app(pool), address) as url:
            await pool.fetch()
            log.info("aucwatch pool is ready on %s, and fetches every %g s", url, pool.interval)
            await pool.keep_fetching()

    async def main() -> None:
        serving = asyncio.create_task(serve())
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        try:
            await serving
        except asyncio.CancelledError:
            log.info("stopped")

    uvloop.run(main())
