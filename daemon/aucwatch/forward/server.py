"""Run a forwarder behind its port until it is told to stop, and then deliver what is left."""

import asyncio
import logging
import os
import signal
import socket
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import uvloop
from aiohttp import web
from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from aucwatch.errors import Failure
from aucwatch.forward.intake import Intake, Receipt
from aucwatch.forward.plan import Plan
from aucwatch.forward.relay import Relay
from aucwatch.forward.spool import Spool
from aucwatch.service.guards import Guards
from aucwatch.throttle import Throttle
from aucwatch.web.listener import listening
from aucwatch.web.openapi import Route, event_routes
from aucwatch.web.routes import application

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20.0
_LOG_EVERY = 10.0


class Forwarder:
    def __init__(self, plan: Plan) -> None:
        self._plan, self.ready = plan, True
        self.guards, endpoint = Guards(plan.access, plan.listen[0], plan.state_dir), plan.endpoint()
        self.refused_requests = Counter[str]()
        self.spool = Spool(plan.state_dir, plan.spool_bytes)
        self.intake = Intake(self.spool, plan.state_dir, plan.body_bytes)
        self._endpoint, self._process = endpoint, ProcessCollector(registry=None)
        self._throttle = Throttle(_LOG_EVERY)

    def routes(self) -> list[Route]:
        return [
            *event_routes(self.intake.events, self.intake.kserve, Receipt),
            Route("POST", "/-/reload", "admin", self._reload, "Read tokens and certificates.", answer="text/plain"),
            Route("GET", "/metrics", "scrape", self._metrics, "Metrics for Prometheus.", answer="text/plain"),
        ]

    async def serve(self, stop: asyncio.Event) -> None:
        plan, app = self._plan, application(self, self.routes(), self._plan.release)
        async with listening(app, plan.listen, lambda: self.guards.tls, frugal=True) as url:
            self._relay = Relay(self.spool, self._endpoint, f"{socket.gethostname()}:{url.rpartition(':')[2]}")
            log.info(
                "aucwatch %s is ready on %s, and forwards to %s, with %d events in its spool in %s",
                *(plan.release, url, self._endpoint.name, self.spool.backlog.events, plan.state_dir),
            )
            await stop.wait()
            self.ready = False
        await self.intake.settled()
        if await asyncio.to_thread(self._drain):
            self.spool.close()
        elif left := self.spool.backlog.events:
            raise Failure(f"stopped with {left:,} events undelivered; a forwarder on {plan.state_dir} will send them")
        else:
            log.warning("nothing is left, but the daemon could not be told; it may hold back waits for a while")
        log.info("stopped")

    def _drain(self) -> bool:
        """In a pod it never gives up: the spool may go with the pod, which Kubernetes ends after a grace period."""
        while True:
            log.info("stopping: passing on %d events", self.spool.backlog.events)
            done = self._relay.drain(DRAIN_SECONDS)
            if done or not (self.spool.backlog.events and "KUBERNETES_SERVICE_HOST" in os.environ):
                return done

    def reload(self) -> None:
        try:
            self.guards = self.guards.renewed(self._plan.access)
        except Failure as error:
            log.error("the tokens and certificates were not reloaded: %s", error)
            raise
        log.info("the tokens and certificates were reloaded; a forwarder reads its config only at a start")

    def note_refusal(self, place: str, reason: str, message: str) -> None:
        if self._throttle.allows(reason):
            # Any other message may quote the input.
            log.warning("rejected %s: %s", place, message if reason == "writes_refused" else reason)

    async def _reload(self, _: web.Request) -> web.Response:
        try:
            self.reload()
        except Failure as error:
            return web.Response(status=500, text=f"Nothing was reloaded: {error}\n")
        return web.Response(text="The tokens and certificates were reloaded. The config is read only at a start.\n")

    async def _metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self), headers={"Content-Type": "text/plain; version=0.0.4"})

    def collect(self) -> Iterator[Metric]:
        backlog = self.spool.backlog
        age = max(0.0, time.time() - backlog.oldest) if backlog.oldest else 0.0
        for name, text, value in (
            ("forward_backlog_events", "Events in the spool.", backlog.events),
            ("forward_backlog_bytes", "How much of the spool is in use.", backlog.room),
            ("forward_spool_limit_bytes", "The bound on the spool.", self.spool.most_bytes),
            ("forward_oldest_age_seconds", "How long the oldest event has been in the spool; 0 with none.", age),
            ("forward_failing", "1 while the daemon is down or refuses the forwarder, else 0.", self._relay.failing),
            ("accepting_writes", "0 while the spool is full or cannot be written, else 1.", not self.spool.refusal),
            ("credentials_usable", "0 while a token or certificate file is broken, else 1.", self.guards.usable),
        ):
            yield GaugeMetricFamily(f"aucwatch_{name}", text, value)
        for name, text, label, counts in (
            ("forward_events", "Events passed on, by what the daemon made of them.", "outcome", self._relay.events),
            ("refused_requests", "Requests refused as a whole.", "reason", self.refused_requests),
        ):
            family = CounterMetricFamily(f"aucwatch_{name}", text, labels=[label])
            for kind, count in counts.items():
                family.add_metric([kind], count)
            yield family
        skipped = "Model server events that held no prediction."
        yield CounterMetricFamily("aucwatch_skipped_inference_events", skipped, self.intake.skipped)
        yield from self._process.collect()


def run(plan: Plan) -> None:
    async def main() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(4, "worker"))
        loop.add_signal_handler(signal.SIGTERM, stop.set)
        loop.add_signal_handler(signal.SIGINT, stop.set)
        forwarder = Forwarder(plan)

        def reload() -> None:
            with suppress(Failure):  # It has been logged.
                forwarder.reload()

        loop.add_signal_handler(signal.SIGHUP, reload)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
        await forwarder.serve(stop)

    uvloop.run(main())
