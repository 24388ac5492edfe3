"""The routes that only read."""

from collections.abc import Iterator

from aiohttp import web
from msgspec import json

from aucwatch.export.metrics import CONTENT_TYPE
from aucwatch.export.report import CURVE_POINTS, read_curves
from aucwatch.export.windows import Selection
from aucwatch.service.daemon import Daemon
from aucwatch.web.answers import PIECE, Shared, Streamed
from aucwatch.web.replies import Refusal

_FILTERS = ("model", "version", "segment", "window")


def selection_of(request: web.Request) -> Selection:
    if unknown := request.query.keys() - set(_FILTERS):
        raise Refusal(400, "bad_request", f"unknown filter {min(unknown)!r}; the filters are {', '.join(_FILTERS)}")
    return Selection(**{name: request.query[name] for name in request.query})


class Reads:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        # Scrapes have a thread of their own, so that they never queue behind people's queries.
        self._scrapes, self._reports = Shared("scraper", CONTENT_TYPE), Shared("reporter", "application/json")
        self._curves = Streamed("plotter", "application/json")

    async def metrics(self, request: web.Request) -> web.StreamResponse:
        return await self._scrapes.answer(request, None, self._daemon.metrics)

    async def report(self, request: web.Request) -> web.StreamResponse:
        selection = selection_of(request)
        return await self._reports.answer(
            request, selection, lambda: json.encode(self._daemon.report(selection).as_json()) + b"\n"
        )

    async def curves(self, request: web.Request) -> web.StreamResponse:
        selection = selection_of(request)
        return await self._curves.answer(request, lambda: self._curve_pieces(selection))

    def _curve_pieces(self, selection: Selection) -> Iterator[bytes]:
        text = bytearray(b'{"max_points":%d,"curves":[' % CURVE_POINTS)
        for place, curve in enumerate(read_curves(self._daemon.engine, self._daemon.now(), selection)):
            text += (b"," if place else b"") + json.encode(curve)
            if len(text) >= PIECE:
                yield bytes(text)
                text.clear()
        yield bytes(text) + b"]}\n"

    async def healthy(self, _: web.Request) -> web.Response:
        return web.Response(text="aucwatch is healthy.\n")

    async def ready(self, _: web.Request) -> web.Response:
        return web.Response(text="aucwatch is ready.\n")
