"""Answers, and the refusal of a request as a whole."""

from collections.abc import Awaitable, Callable

from aiohttp import web
from msgspec import Struct, json

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Refused(Struct):
    """The answer to a request that is refused as a whole."""

    reason: str
    error: str


class Refusal(Exception):
    def __init__(self, status: int, reason: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.reason, self.headers = status, reason, headers

    def reply(self) -> web.Response:
        return json_reply(Refused(self.reason, str(self)), self.status, self.headers)


def too_large(limit: int) -> Refusal:
    message = f"the body is larger than limits.body_bytes ({limit:,}); send it in parts, as `aucwatch send` does"
    return Refusal(413, "body_too_large", message)


def json_reply(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(
        body=json.encode(value) + b"\n", status=status, headers=headers, content_type="application/json"
    )
