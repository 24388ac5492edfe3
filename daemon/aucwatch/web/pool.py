"""Fetch on a timer, and serve the latest survey for as long as it is fresh.

A timer keeps the load on the replicas the same however many people ask, and a replica that hangs delays no scrape.
"""

import asyncio
import logging
import signal
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain

import uvloop
from aiohttp import web

from aucwatch.export.exposition import CONTENT_TYPE, family, render
from aucwatch.export.view import FILTERS
from aucwatch.pool.fetch import fetch_all
from aucwatch.pool.memory import Memory
from aucwatch.pool.snapshot import PoolSnapshot
from aucwatch.pool.targets import Resolver, Target, resolve
from aucwatch.service.daemon import RELEASE
from aucwatch.service.guards import Access, Guards
from aucwatch.web.answers import Shared
from aucwatch.web.listener import listening
from aucwatch.web.openapi import Route
from aucwatch.web.reads import selection_of
from aucwatch.web.replies import Handler, Refusal, json_reply
from aucwatch.web.routes import application

log = logging.getLogger(__name__)


@dataclass
class Pool:
    targets: list[Target]
    interval: float
    timeout: float
    expect: int = 1
    resolver: Resolver = resolve
    now: Callable[[], float] = time.time
    guards: Guards = field(default_factory=lambda: Guards(Access()), repr=False)
    ready: bool = True
    """The port takes requests. `current` tells whether there are figures."""
    refused_requests: Counter[str] = field(default_factory=Counter)
    _memory: Memory = field(default_factory=Memory, repr=False)
    _snapshot: PoolSnapshot | None = None

    def note_refusal(self, place: str, reason: str, message: str) -> None:
        """The pool takes no writes."""

    async def fetch(self) -> None:
        began = self.now()
        replicas, sketches = await fetch_all(self.targets, self.resolver, self.timeout)
        snapshot = await asyncio.to_thread(self._memory.take, began, replicas, sketches, self.expect)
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
    scrapes = Shared(CONTENT_TYPE)

    async def metrics(request: web.Request) -> web.StreamResponse:
        usable = family(
            "credentials_usable", "0 while a token or certificate file is broken, else 1.", pool.guards.usable
        )
        snapshot = pool.current()
        return await scrapes.answer(request, None, lambda: render(chain(snapshot.families(), [usable])))

    async def report(request: web.Request) -> web.Response:
        selection, snapshot = selection_of(request), pool.current()
        return await asyncio.to_thread(lambda: json_reply(snapshot.report(selection)))

    @web.middleware
    async def ready_while_fresh(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Also with replicas missing: a pool that is taken out of service cannot tell anyone so.
        if request.path == "/-/ready":
            pool.current()
        return await handler(request)

    routes = [
        Route("GET", "/metrics", "scrape", metrics, "Metrics for Prometheus.", answer="text/plain"),
        Route(
            "GET", "/v1/report", "read", report, "The pooled figures.", dict.fromkeys(FILTERS, "Keep only this one.")
        ),
    ]
    app = application(pool, routes, RELEASE)
    app.middlewares.append(ready_while_fresh)
    return app


def run(pool: Pool, address: tuple[str, int]) -> None:
    """Serve until SIGTERM or Ctrl-C."""

    async def serve() -> None:
        async with listening(build_app(pool), address, lambda: pool.guards.tls) as url:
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
