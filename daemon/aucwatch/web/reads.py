"""The routes that only read."""

import secrets
from collections.abc import Iterable, Iterator
from functools import partial

from aiohttp import web
from msgspec import json

from aucwatch.config.values import parse_duration
from aucwatch.errors import ConfigError
from aucwatch.export.bands import read_bands
from aucwatch.export.cohorts import cohort_figures
from aucwatch.export.exposition import CONTENT_TYPE
from aucwatch.export.report import CURVE_POINTS, Report, read_curves
from aucwatch.export.view import FILTERS, Selection
from aucwatch.pool.sketch.format import CONTENT_TYPE as SKETCH_TYPE
from aucwatch.pool.sketch.offer import sketch_pieces
from aucwatch.service.daemon import RELEASE, Daemon
from aucwatch.web.answers import PIECE, Shared, Streamed
from aucwatch.web.replies import Refusal


def selection_of(request: web.Request, *others: str) -> Selection:
    """`others` are the route's own filters."""
    known = *FILTERS, *others
    if unknown := request.query.keys() - known:
        raise Refusal(400, "bad_request", f"unknown filter {min(unknown)!r}; the filters are {', '.join(known)}")
    return Selection(**{name: request.query[name] for name in FILTERS if name in request.query})


def _pieces(opening: bytes, items: Iterable[object]) -> Iterator[bytes]:
    """A JSON object that ends with a list, which `opening` has begun."""
    text = bytearray(opening)
    for place, item in enumerate(items):
        text += (b"," if place else b"") + json.encode(item)
        if len(text) >= PIECE:
            yield bytes(text)
            text.clear()
    yield bytes(text) + b"]}\n"


class Reads:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        # Scrapes have a queue of their own, so that they never wait behind people's queries.
        self._scrapes, self._reports = Shared(CONTENT_TYPE), Shared("application/json")
        self._curves, self._sketches = Streamed("application/json"), Streamed(SKETCH_TYPE)
        self._identity = secrets.token_hex(16)

    async def metrics(self, request: web.Request) -> web.StreamResponse:
        return await self._scrapes.answer(request, None, self._daemon.metrics)

    async def report(self, request: web.Request) -> web.StreamResponse:
        selection = selection_of(request)
        return await self._reports.answer(
            request, selection, lambda: [json.encode(Report(self._daemon.view(selection)).as_json()), b"\n"]
        )

    async def cohorts(self, request: web.Request) -> web.StreamResponse:
        selection = selection_of(request, "horizon")
        try:
            horizon = parse_duration(request.query["horizon"]) if "horizon" in request.query else None
        except ConfigError as error:
            raise Refusal(400, "bad_request", f"horizon: {error}") from None

        kept = {
            each.seconds: each.name
            for model in self._daemon.config.settings.every_model
            for each in model.labels.all_horizons
        }
        if horizon is not None and horizon not in kept:
            raise Refusal(
                400, "bad_request", f"no model has that horizon; labels.horizons gives {', '.join(kept.values())}"
            )

        def encode() -> list[bytes]:
            return [json.encode({"cohorts": list(cohort_figures(self._daemon.view(selection), horizon))}), b"\n"]

        return await self._reports.answer(request, ("cohorts", selection, horizon), encode)

    async def curves(self, request: web.Request) -> web.StreamResponse:
        selection = selection_of(request)
        return await self._curves.answer(request, lambda: self._curve_pieces(selection))

    def _curve_pieces(self, selection: Selection) -> Iterator[bytes]:
        yield from _pieces(b'{"max_points":%d,"curves":[' % CURVE_POINTS, read_curves(self._daemon.view(selection)))

    async def bands(self, request: web.Request) -> web.StreamResponse:
        selection = selection_of(request)
        return await self._curves.answer(request, lambda: self._band_pieces(selection))

    def _band_pieces(self, selection: Selection) -> Iterator[bytes]:
        view = self._daemon.view(selection)
        yield from _pieces(b'{"windows":[', read_bands(view, view.windows()))

    async def sketch(self, request: web.Request) -> web.StreamResponse:
        view = partial(self._daemon.view, selection_of(request))
        return await self._sketches.answer(
            request, lambda: sketch_pieces(view, self._identity, RELEASE, self._daemon.reads_from_kafka)
        )
