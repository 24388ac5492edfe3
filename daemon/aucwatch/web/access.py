"""Who may change state."""

import hmac
import ipaddress

from aiohttp import web

from aucwatch.web.replies import Refusal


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
    scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        offered = request.query.get("token", "") if in_query else ""
    if not hmac.compare_digest(offered.strip().encode(errors="replace"), token.encode()):
        message = "this route needs the token of auth.token_file, as Authorization: Bearer TOKEN"
        raise Refusal(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})
