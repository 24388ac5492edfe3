"""One request to `POST /v1/events`, and what its answer means.

`http.client` knows no proxies and follows no redirects, so events and the token go only where the URL says.
"""

import http.client
import random
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from functools import cache
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit

import msgspec

_MAX_ANSWER_BYTES = 8 * 2**20
_CONNECT_SECONDS = 5.0
FIRST_PAUSE, LONGEST_PAUSE, LONGEST_RETRY_AFTER = 0.1, 5.0, 60.0

_jitter = random.SystemRandom()  # Leaves the program's seeded random numbers alone.


class Answer(NamedTuple):
    status: int | None
    """None: no answer came, so the batch may or may not have been applied."""
    cause: str
    rejected: int | None = None
    """None unless the daemon gave its receipt."""
    retry_after: float = 0.0
    content: bytes = b""
    connected: bool = True
    """False: nothing was sent."""

    @property
    def may_pass(self) -> bool:
        """Whether trying again could give another answer."""
        return self.status is None or self.status in (408, 429) or self.status >= 500


class _Error(msgspec.Struct):
    message: str


class _Receipt(msgspec.Struct):
    rejected: int
    errors: list[_Error] = []


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


class Endpoint:
    def __init__(self, url: str, token: str | None, timeout: float, fill: Mapping[str, str] | None = None) -> None:
        """With `fill`, even an empty one, the events are someone's file; without, they have our own field names."""
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.query:
            raise ValueError("url must look like http://127.0.0.1:9282; pass a token as token=")
        self._secure = parts.scheme == "https"
        self._host = parts.hostname.encode("idna").decode()
        self._port = parts.port or (443 if self._secure else 80)
        self._path = quote(parts.path, safe="/%").rstrip("/").removesuffix("/v1/events") + "/v1/events"
        self._path += f"?{urlencode(fill)}" if fill else ""
        self._timeout = timeout
        native = {"Content-Type": "application/x-ndjson", "Aucwatch-Fields": "native"}
        self._headers = native if fill is None else {"Content-Type": "application/octet-stream"}
        if token := (token or "").strip():
            if not (token.isascii() and token.isprintable()):
                raise ValueError("token must be one line of ASCII")
            self._headers["Authorization"] = f"Bearer {token}"
        self.name = f"{parts.scheme}://{parts.netloc}"

    def retry(self, body: bytes, key: str, pause: Callable[[float], object]) -> Iterator[Answer]:
        """An answer for each try, for as long as the caller asks. The key stays the same, so nothing counts twice.

        Pauses grow, unless `pause` returns true to say that it was cut short.
        """
        seconds = FIRST_PAUSE
        while True:
            yield (answer := self.post(body, key))
            hurried = pause(max(seconds * _jitter.uniform(0.5, 1), min(answer.retry_after, LONGEST_RETRY_AFTER)))
            seconds = FIRST_PAUSE if hurried else min(2 * seconds, LONGEST_PAUSE)

    def post(self, body: bytes, key: str) -> Answer:
        connected = False
        try:
            # A connection for each batch: none goes stale, and none is left open for a fork to share.
            with closing(self._connection()) as connection:
                connection.connect()
                connection.sock.settimeout(self._timeout)
                connected = True
                # A server may refuse and hang up before it has read the body. Its answer says why.
                with suppress(ConnectionError):
                    connection.request("POST", self._path, body, self._headers | {"Idempotency-Key": key})
                response = connection.getresponse()
                content = response.read(_MAX_ANSWER_BYTES)
                if response.length:
                    raise http.client.IncompleteRead(b"", response.length)
        except (OSError, http.client.HTTPException) as error:
            return Answer(None, f"{type(error).__name__}: {error}", connected=connected)
        cause = f"HTTP {response.status}"
        if response.status not in (200, 400):
            wait = response.getheader("Retry-After", "")
            return Answer(response.status, cause, None, float(wait) if wait.isdecimal() else 0.0, content)
        try:
            receipt = msgspec.json.decode(content, type=_Receipt)
        except (msgspec.DecodeError, UnicodeError):
            return Answer(response.status, f"{cause} with no receipt: {content[:200]!r}", content=content)
        cause = receipt.errors[0].message if receipt.errors else cause
        return Answer(response.status, cause, receipt.rejected, content=content)

    def _connection(self) -> http.client.HTTPConnection:
        timeout = min(self._timeout, _CONNECT_SECONDS)
        if self._secure:
            return http.client.HTTPSConnection(self._host, self._port, timeout=timeout, context=_tls())
        return http.client.HTTPConnection(self._host, self._port, timeout=timeout)
