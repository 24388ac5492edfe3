"""Answers, and the refusal of a request as a whole."""

from collections.abc import Awaitable, Callable

from aiohttp import web
from msgspec import json

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Refusal(Exception):
    def __init__(self, status: int, reason: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.reason, self.headers = status, reason, headers

    def reply(self) -> web.Response:
        return json_reply({"reason": self.reason, "error": str(self)}, self.status, self.headers)


def json_reply(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(
        body=json.encode(value) + b"\n", status=status, headers=headers, content_type="application/json"
    )
