"""The daemon's routes. This table registers them, says who may use them, and makes `/openapi.json`."""

from typing import Any

from aiohttp import web

from aucwatch.commit.submission import Receipt
from aucwatch.export.view import FILTERS
from aucwatch.pool.sketch.format import CONTENT_TYPE as SKETCH_TYPE
from aucwatch.service.daemon import RELEASE, Daemon
from aucwatch.web.bodies import Bodies
from aucwatch.web.envelope import PATH, Outcome
from aucwatch.web.forwarded import Forwarded
from aucwatch.web.openapi import EVENT_TYPES, Route, event_routes
from aucwatch.web.page import Page
from aucwatch.web.query import Questions
from aucwatch.web.reads import Reads
from aucwatch.web.replies import Handler
from aucwatch.web.routes import application, repeat
from aucwatch.web.writes import Writes

_FILTERS = {name: f"Only this {name}." for name in FILTERS}
_MODEL = {"model": "The model."}
_VERSION = {"version": "Only this version."}
_HORIZON = {"horizon": "Only this horizon, such as `30d`."}
_TEXT = "text/plain"
_BYTES = "application/octet-stream"


def routes_of(daemon: Daemon, page: Page) -> list[Route]:
    bodies = Bodies(None if daemon.in_memory else daemon.config.state_dir)
    reads, writes, forwarded = Reads(daemon), Writes(daemon, bodies, page), Forwarded(daemon, bodies)

    def read(path: str, handler: Handler | None, summary: str, **more: Any) -> Route:
        return Route("GET", path, "read", handler, summary, **more)

    def private(path: str, handler: Handler | None, summary: str, **more: Any) -> Route:
        """Its answer holds an id, a single score or quoted input."""
        return Route("GET", path, "private", handler, summary, **more)

    def change(method: str, path: str, handler: Handler, summary: str, **more: Any) -> Route:
        """Of one model."""
        more.setdefault("query", _MODEL)
        return Route(method, path, "admin", handler, summary, required=["model"], **more)

    return [
        *event_routes(writes.events, writes.kserve, Receipt),
        Route("POST", PATH, "write", forwarded.take, "A forwarder's batch.", body=[_BYTES], answer=Outcome),
        change("PUT", "/v1/reference", writes.put_reference, "Set the reference.", body=EVENT_TYPES, answer=Receipt),
        change("DELETE", "/v1/reference", writes.delete_reference, "Return to the config's reference."),
        change("DELETE", "/v1/streams", writes.delete_streams, "Forget a model or version.", query=_MODEL | _VERSION),
        change("DELETE", "/v1/signals", writes.delete_signals, "Clear the signals' evidence; keep the reference."),
        Route("POST", "/-/reload", "admin", writes.reload, "Read the config again; 500 if refused.", answer=_TEXT),
        read("/v1/report", reads.report, "The current figures.", query=_FILTERS),
        read("/v1/cohorts", reads.cohorts, "The AUC by cohort and horizon.", query=_FILTERS | _HORIZON),
        *Questions(daemon).routes(),
        private("/v1/curves", reads.curves, "ROC and precision-recall points.", query=_FILTERS, streamed=True),
        private("/v1/bands", reads.bands, "Score bands: rates, test and lift.", query=_FILTERS, streamed=True),
        private(
            "/v1/report.html", page.report, "The validation report, as one file.", query=_MODEL, answer="text/html"
        ),
        private("/v1/sketch", reads.sketch, "Window contents.", query=_FILTERS, answer=SKETCH_TYPE, streamed=True),
        Route("GET", "/metrics", "scrape", reads.metrics, "Metrics for Prometheus.", answer=_TEXT),
        private("/", None, "The status page.", answer="text/html"),
        read("/v1/history", None, "The AUC over time.", query=_FILTERS, streamed=True),
    ]


def build_app(daemon: Daemon) -> web.Application:
    page = Page(daemon)
    app = application(daemon, routes_of(daemon, page), RELEASE)
    repeat(app, daemon.watch_forwarders)
    page.add_to(app)
    return app
