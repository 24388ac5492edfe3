"""The route that makes the validation report."""

from aiohttp import web

from aucwatch.export.view import Selection
from aucwatch.page import html_report
from aucwatch.web.page import Page
from aucwatch.web.replies import Refusal


class PageWithReport(Page):
    """The report draws the page's history, so it takes turns with the page's own readers."""

    async def report(self, request: web.Request) -> web.Response:
        daemon, selection = self._daemon, Selection(request.query.get("model"))
        if unknown := request.query.keys() - {"model"}:
            raise Refusal(400, "bad_request", f"unknown filter {min(unknown)!r}; the only filter is model")

        def make() -> bytes:
            view, rejections = daemon.view(selection), daemon.recorder.rejections.latest.copy()
            return html_report(view, self._history, "Daemon", rejections, config=daemon.config).encode()

        return web.Response(body=await self._off_loop(make), content_type="text/html", charset="utf-8")
