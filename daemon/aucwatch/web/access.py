"""Who may use a route."""

import base64
import logging
import warnings
from urllib.parse import unquote

from aiohttp import web

from aucwatch.service.guards import KEYS, Guards, Holder, Role, token_for
from aucwatch.throttle import Throttle
from aucwatch.web.replies import Refusal

log = logging.getLogger(__name__)

# Newer aiohttp advises typed keys for a request, which older ones lack.
warnings.filterwarnings("ignore", "It is recommended to use web.RequestKey")

_throttle = Throttle(60.0)
"""By route, so that one noisy sender cannot hide those of other routes."""


def admit(request: web.Request, guards: Guards, route: str, role: Role, token_in_url: bool) -> Holder | None:
    """Raises `Refusal`. Returns whose token it was, if one was needed."""
    kind = token_for(role)
    # A request that names no host is no browser's.
    if not guards.answers_to(request.headers.get("Host", "localhost")):
        advice = "with no token, only localhost and IP addresses are answered to; list other names under `hosts`"
        raise _refusal(request, route, 403, advice, reason="cross_origin")
    if kind != "read":
        _require_own_origin(request, guards)
    if guards.access.client_ca and not _certificate(request):
        raise _refusal(request, route, 401, "this route needs a client certificate that tls.client_ca_file vouches for")
    if not guards.needs_token(role):
        return None
    in_header = _in_header(request, basic=kind == "read")
    offers = in_header or (_in_url(request) if token_in_url else [])
    holders = guards.holders(offers)
    if holder := holders.get(kind) or holders.get("admin"):
        if kind not in holders and not in_header and _throttle.allows("admin token in a URL"):
            log.warning("a URL holds %s, which can delete streams; use a token of %s there", holder, KEYS["write"])
        return holder

    needed = f"this route needs one of {guards.file_of(kind)}"
    if holders:
        raise _refusal(request, route, 403, f"this is {next(iter(holders.values()))}; {needed}")
    problem = "the token is wrong" if offers else "there is no token"
    how = "?token=TOKEN in the URL, with any & # or space percent-encoded, or as " if token_in_url else ""
    how += "Authorization: Bearer TOKEN" + ", or in a browser as the password" * (kind == "read")
    challenge = {"WWW-Authenticate": 'Basic realm="aucwatch"' if kind == "read" else "Bearer"}
    raise _refusal(request, route, 401, f"{problem}; {needed}, as {how}", challenge)


def who(request: web.Request, holder: Holder | None) -> str:
    subject = _certificate(request).get("subject", ())
    names = [f"the certificate of {value!r}" for part in subject for key, value in part if key == "commonName"]
    return f"{request.remote} with {' and '.join([str(holder or 'no token'), *names])}"


def route_name(request: web.Request) -> str:
    """Not the path as it was sent, since a mistyped one may hold the token."""
    resource = request.match_info.route.resource
    return resource.canonical if resource else "an unknown route"


def _certificate(request: web.Request) -> dict[str, tuple[tuple[tuple[str, str], ...], ...]]:
    return request.get_extra_info("peercert") or {}


def _require_own_origin(request: web.Request, guards: Guards) -> None:
    """Browsers name the page's origin on every write."""
    origin = request.headers.get("Origin")
    if origin is not None and not (origin == f"{request.scheme}://{request.host}" and guards.is_own_name(request.host)):
        raise Refusal(403, "cross_origin", "web pages may not write to the daemon")


def _in_header(request: web.Request, basic: bool) -> list[str]:
    """A browser sends Basic credentials unasked, so they are good for reading only."""
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic" and basic:
        try:
            user, _, password = base64.b64decode(offered).decode().partition(":")
        except ValueError:
            return [""]
        return [password or user]
    return [offered] if scheme.lower() == "bearer" else []


def _in_url(request: web.Request) -> list[str]:
    """Each way to read the token that was sent."""
    for parameter in request.rel_url.raw_query_string.split("&"):
        name, _, typed = parameter.partition("=")
        if name == "token":
            # A query reads + as a space, but in a Base64 token that is pasted into a URL it is a plus.
            return [typed, unquote(typed), request.query["token"]]
    return []


def _refusal(
    request: web.Request,
    route: str,
    status: int,
    message: str,
    headers: dict[str, str] | None = None,
    reason: str = "unauthorized",
) -> Refusal:
    if _throttle.allows(route):
        log.warning("refused a request to %s from %s (said once a minute at most): %s", route, request.remote, message)
    return Refusal(status, reason, message, headers)
