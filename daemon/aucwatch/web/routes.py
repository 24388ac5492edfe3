"""From a table of routes to an application, and what every request goes through. Daemons and forwarders share it."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import cache, partial
from typing import Protocol

from aiohttp import web

from aucwatch.errors import Failure, TooLarge, WritesRefused
from aucwatch.service.guards import Guards, Role
from aucwatch.web.access import admit, route_name, who
from aucwatch.web.listener import DIRECT
from aucwatch.web.openapi import Route, describe
from aucwatch.web.replies import Handler, Refusal, json_reply

log = logging.getLogger(__name__)

REFUSALS = (
    *("bad_request", "body_too_large", "cross_origin", "no_route"),
    *("slow_client", "unauthorized", "writes_refused"),
)
REFRESH_SECONDS = 1.0

_RETRY = {"Retry-After": "5"}


class Service(Protocol):
    ready: bool
    guards: Guards
    refused_requests: Counter[str]

    def note_refusal(self, place: str, reason: str, message: str) -> None:
        """Told of a write that could not be read or stored."""


def application(service: Service, own_routes: Sequence[Route], release: str) -> web.Application:
    """A route that is added later, outside the table, needs the role `private` for a GET and `admin` otherwise."""

    async def openapi(_: web.Request) -> web.Response:
        return json_reply(document())

    routes = [
        *own_routes,
        Route("GET", "/openapi.json", "read", openapi, "This document."),
        Route("GET", "/-/healthy", None, _says("healthy"), "200 as soon as the port is open.", answer="text/plain"),
        Route("GET", "/-/ready", None, _says("ready"), "200 once events are taken.", answer="text/plain"),
    ]
    document = cache(lambda: describe(routes, release))
    table = {(route.method, route.path): route for route in routes}
    service.refused_requests.update(dict.fromkeys(REFUSALS, 0))

    @web.middleware
    async def answering(request: web.Request, handler: Handler) -> web.StreamResponse:
        writes = request.method not in ("GET", "HEAD")
        try:
            if not service.ready and request.path != "/-/healthy":
                raise Refusal(503, "not_ready", "the daemon is starting or stopping", _RETRY)
            if route := table.get((request.method if writes else "GET", request.path)):
                name, role, token_in_url = route.path, route.role, route.token_in_url
            else:
                name, token_in_url = route_name(request), False
                role = _unlisted_role(request, writes)
            holder = admit(request, service.guards, name, role, token_in_url) if role else None
            return await (_audited(request, handler, who(request, holder)) if role == "admin" else handler(request))
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed):
            service.refused_requests["no_route"] += writes  # A browser asks for much that is not there.
            raise
        except (Refusal, Failure) as error:
            # Its frames hold the body, and a cycle through this one would keep them alive.
            refusal = _as_refusal(error.with_traceback(None))
        if refusal.reason != "not_ready":
            service.refused_requests[refusal.reason] += 1
        elif writes:
            service.refused_requests["writes_refused"] += 1
        if writes and (refusal.status in (400, 413, 415) or refusal.reason == "writes_refused"):
            service.note_refusal(f"{request.method} {request.path}", refusal.reason, str(refusal))
        return refusal.reply()

    app = web.Application(middlewares=[answering])
    for route in routes:
        if route.handler and route.method == "GET":
            app.router.add_get(route.path, route.handler, allow_head=not route.streamed)
        elif route.handler:
            app.router.add_route(route.method, route.path, route.handler)
    direct: Mapping[tuple[str, str], Handler] = {
        (route.method, route.path): partial(answering, handler=route.handler)
        for route in routes
        if route.handler and route.role == "write"
    }
    app[DIRECT] = direct
    repeat(app, lambda: service.guards.refresh())
    return app


def _unlisted_role(request: web.Request, writes: bool) -> Role:
    if request.match_info.http_exception:  # There is no such route.
        return "write" if writes else "read"
    return "admin" if writes else "private"


def repeat(app: web.Application, work: Callable[[], None]) -> None:
    """Do something in a thread about once a second, for as long as the application runs."""

    async def keep_working() -> None:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            try:
                await asyncio.to_thread(work)
            except Exception:
                log.exception("a periodic task failed; it will be tried again")

    async def running(_: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(keep_working())
        yield
        task.cancel()

    app.cleanup_ctx.append(running)


def _says(state: str) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        return web.Response(text=f"aucwatch is {state}.\n")

    return answer


async def _audited(request: web.Request, handler: Handler, caller: str) -> web.StreamResponse:
    outcome = "refused"
    try:
        reply = await handler(request)
        outcome = "done" if reply.status < 400 else outcome
        return reply
    finally:
        _log_change(request, caller, outcome)


def _log_change(request: web.Request, caller: str, outcome: str) -> None:
    """Only known parameters are shown, since another may hold a token."""
    action = f"{request.method} {route_name(request)}"
    named = {name: request.query[name][:256] for name in ("model", "version") if name in request.query}
    what = " ".join([action, *(f"{name}={value!r}" for name, value in named.items())])
    fields = {"action": action, **named, "caller": caller, "outcome": outcome}
    logging.getLogger("aucwatch.audit").info("admin: %s by %s: %s", what, caller, outcome, extra={"fields": fields})


def _as_refusal(error: Refusal | Failure) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, TooLarge):
        return Refusal(413, "body_too_large", str(error))
    if isinstance(error, WritesRefused):
        return Refusal(503, "writes_refused", str(error), _RETRY)
    return Refusal(400, "bad_request", str(error))
