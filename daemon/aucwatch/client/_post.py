"""One request that delivers events, and what its answer means.

`http.client` knows no proxies and follows no redirects, so events and the token go only where the URL says.
"""

import http.client
import random
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from typing import NamedTuple, Protocol
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from aucwatch.client._credentials import Credentials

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

    @property
    def unauthorized(self) -> bool:
        """Which passes too, once a new token has reached both ends."""
        return self.status in (401, 403)


class _Error(msgspec.Struct):
    message: str


class _Receipt(msgspec.Struct):
    rejected: int
    errors: list[_Error] = []


class Parts(Protocol):
    """A body that is too large to hold. It gives the same parts each time."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[bytes]: ...


class Endpoint:
    def __init__(
        self,
        url: str,
        credentials: Credentials,
        timeout: float,
        fill: Mapping[str, str] | None = None,
        route: str = "/v1/events",
    ) -> None:
        """With `fill`, even an empty one, the events are someone's file; without, they have our own field names."""
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.query:
            raise ValueError("url must look like http://127.0.0.1:9282, with no password and no query")
        self._secure = parts.scheme == "https"
        if credentials.has_certificates and not self._secure:
            raise ValueError("certificates are used only with a url that starts with https://")
        self._credentials = credentials
        self._host = parts.hostname.encode("idna").decode()
        self._port = parts.port or (443 if self._secure else 80)
        self._path = quote(parts.path, safe="/%").rstrip("/").removesuffix("/v1/events") + route
        self._path += f"?{urlencode(fill)}" if fill else ""
        self._timeout = timeout
        native = {"Content-Type": "application/x-ndjson", "Aucwatch-Fields": "native"}
        self._headers = native if fill is None else {"Content-Type": "application/octet-stream"}
        self.name = f"{parts.scheme}://{parts.netloc}"

    def retry(
        self, body: bytes | Parts, key: str | None, pause: Callable[[float], object], upload: str | None = None
    ) -> Iterator[Answer]:
        """An answer for each try, for as long as the caller asks. The key stays the same, so nothing counts twice.

        Pauses grow, unless `pause` returns true to say that it was cut short.
        """
        seconds = FIRST_PAUSE
        while True:
            yield (answer := self.post(body, key, upload))
            hurried = pause(max(seconds * _jitter.uniform(0.5, 1), min(answer.retry_after, LONGEST_RETRY_AFTER)))
            seconds = FIRST_PAUSE if hurried else min(2 * seconds, LONGEST_PAUSE)

    def post(self, body: bytes | Parts, key: str | None, upload: str | None = None) -> Answer:
        headers = self._headers | self._credentials.headers() | {"Content-Length": str(len(body))}
        headers |= {name: text for name, text in (("Idempotency-Key", key), ("Aucwatch-Upload", upload)) if text}
        connected = False
        try:
            # A connection for each batch: none goes stale, and none is left open for a fork to share.
            with closing(self._connection()) as connection:
                connection.connect()
                connection.sock.settimeout(self._timeout)
                connected = True
                # A server may refuse and hang up before it has read the body. Its answer says why.
                with suppress(ConnectionError, ssl.SSLEOFError):
                    connection.request("POST", self._path, body, headers)
                response = connection.getresponse()
                content = response.read(_MAX_ANSWER_BYTES)
                if response.length:
                    raise http.client.IncompleteRead(b"", response.length)
        except OSError as error:
            return Answer(None, f"{type(error).__name__}: {error}", connected=connected)
        except http.client.HTTPException as error:  # Its text may quote the answer, and that our token.
            return Answer(None, f"{type(error).__name__}: the answer broke off, or is not HTTP", connected=connected)
        cause = f"HTTP {response.status}"
        if response.status not in (200, 400):
            wait = response.getheader("Retry-After", "")
            return Answer(response.status, cause, None, float(wait) if wait.isdecimal() else 0.0, content)
        try:
            receipt = msgspec.json.decode(content, type=_Receipt)
        except (msgspec.DecodeError, UnicodeError):
            # A proxy's answer may quote the request.
            token = headers.get("Authorization", "").removeprefix("Bearer ").encode()
            shown = (content.replace(token, b"<hidden>") if token else content)[:200]
            return Answer(response.status, f"{cause} with no receipt: {shown!r}", content=content)
        cause = receipt.errors[0].message if receipt.errors else cause
        return Answer(response.status, cause, receipt.rejected, content=content)

    def _connection(self) -> http.client.HTTPConnection:
        timeout = min(self._timeout, _CONNECT_SECONDS)
        if self._secure:
            return http.client.HTTPSConnection(self._host, self._port, timeout=timeout, context=self._credentials.tls())
        return http.client.HTTPConnection(self._host, self._port, timeout=timeout)
