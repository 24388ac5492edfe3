"""Who may change state."""

import hmac
import ipaddress
import logging
import math
import time
from urllib.parse import unquote

from aiohttp import web

from aucwatch.web.replies import Refusal

log = logging.getLogger(__name__)

_WARN_EVERY = 60.0
_warned_at: dict[str, float] = {}
"""By route, so that one noisy sender cannot hide those of other routes."""


def is_loopback(host: str) -> bool:
    return host == "localhost" or (_is_address(host) and ipaddress.ip_address(host).is_loopback)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def require_own_origin(request: web.Request) -> None:
    """Browsers name the page's origin on every write. A host name proves nothing, as a page can point its own at us."""
    origin = request.headers.get("Origin")
    if origin is not None:
        host = request.url.host or ""
        if origin != f"http://{request.host}" or not (host == "localhost" or _is_address(host)):
            raise Refusal(403, "cross_origin", "web pages may not write to the daemon")


def require_token(request: web.Request, token: str | None, in_query: bool) -> None:
    if token is None:
        return
    offers = _offers(request, in_query)
    if any(hmac.compare_digest(offer.strip().encode(errors="replace"), token.encode()) for offer in offers):
        return
    problem = "the token is wrong" if offers else "there is no token"
    how = "?token=TOKEN in the URL, with any & # or space percent-encoded, or as " if in_query else ""
    message = f"{problem}; this route needs that of auth.token_file, as {how}Authorization: Bearer TOKEN"
    _warn(request, message)
    raise Refusal(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})


def _offers(request: web.Request, in_query: bool) -> list[str]:
    """Each way to read the token that was sent."""
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return [offered]
    if in_query:
        for parameter in request.rel_url.raw_query_string.split("&"):
            name, _, typed = parameter.partition("=")
            if name == "token":
                # A query reads + as a space, but in a Base64 token that is pasted into a URL it is a plus.
                return [typed, unquote(typed), request.query["token"]]
    return []


def _warn(request: web.Request, message: str) -> None:
    # The route's own name, since a mistyped path may hold the token.
    resource, now = request.match_info.route.resource, time.monotonic()
    route = resource.canonical if resource else "an unknown route"
    if now - _warned_at.get(route, -math.inf) >= _WARN_EVERY:
        _warned_at[route] = now
        log.warning("refused a write to %s from %s (said once a minute at most): %s", route, request.remote, message)
