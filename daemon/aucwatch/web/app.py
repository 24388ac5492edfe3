"""The daemon's routes, and what every request goes through."""

from aiohttp import web

from aucwatch.decode import TooLarge
from aucwatch.errors import Failure, WritesRefused
from aucwatch.service.daemon import Daemon
from aucwatch.web.access import require_own_origin, require_token
from aucwatch.web.page import Page
from aucwatch.web.reads import Reads
from aucwatch.web.replies import Handler, Refusal
from aucwatch.web.writes import Writes

_RETRY = {"Retry-After": "5"}


def build_app(daemon: Daemon) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not daemon.ready and request.path != "/-/healthy":
            return Refusal(503, "not_ready", "the daemon is starting or stopping", _RETRY).reply()
        writes = request.method not in ("GET", "HEAD")
        try:
            if writes:
                require_own_origin(request)
                require_token(request, daemon.token, in_query=request.path == "/v1/kserve")
            return await handler(request)
        except (Refusal, Failure) as error:
            # Its frames hold the body, and a cycle through this one would keep them alive.
            refusal = _as_refusal(error.with_traceback(None))
        if writes:
            daemon.refused_requests[refusal.reason] += 1
            if refusal.status in (400, 413, 415):
                daemon.recorder.rejections.add_request(
                    f"{request.method} {request.path}", refusal.reason, str(refusal), daemon.now()
                )
        return refusal.reply()

    reads, writes = Reads(daemon), Writes(daemon)
    app = web.Application(middlewares=[guard])
    app.add_routes(
        [
            web.post("/v1/events", writes.events),
            web.post("/v1/kserve", writes.kserve),
            web.put("/v1/reference", writes.put_reference),
            web.delete("/v1/reference", writes.delete_reference),
            web.delete("/v1/streams", writes.delete_streams),
            web.post("/-/reload", writes.reload),
            web.get("/v1/report", reads.report),
            web.get("/v1/curves", reads.curves, allow_head=False),
            web.get("/v1/sketch", reads.sketch, allow_head=False),
            web.get("/metrics", reads.metrics),
            web.get("/-/healthy", reads.healthy),
            web.get("/-/ready", reads.ready),
        ]
    )
    Page(daemon).add_to(app)
    return app


def _as_refusal(error: Refusal | Failure) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, WritesRefused):
        return Refusal(503, "writes_refused", str(error), _RETRY)
    if isinstance(error, TooLarge):
        return Refusal(413, "body_too_large", str(error))
    return Refusal(400, "bad_request", str(error))
