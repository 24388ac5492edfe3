"""Read one answer from a running daemon."""

import http.client
from collections.abc import Iterator, Sequence
from contextlib import closing
from urllib.parse import urlencode

from msgspec import DecodeError, json

from aucwatch.client._credentials import Credentials
from aucwatch.client._post import Endpoint
from aucwatch.errors import ConfigError, Failure
from aucwatch.replay.terminal import printable

_REPLY_SECONDS = 300.0
_PIECE = 2**16
_MOST_BYTES = 256 * 2**20
_ADVICE = {
    401: "give its token with --token-file or AUCWATCH_TOKEN, and any client certificate with --cert-file",
    403: "this token may not read",
    404: "that is no daemon that keeps windows, or its release is too old",
    503: "it is starting, stopping or busy; try again",
}


class Download(Endpoint):
    def __init__(self, url: str, credentials: Credentials, route: str, query: Sequence[tuple[str, str]]) -> None:
        try:
            super().__init__(url if "://" in url else f"http://{url}", credentials, _REPLY_SECONDS, {}, route)
        except ValueError:
            look = "https://HOST:9282" if credentials.has_certificates else "http://127.0.0.1:9282"
            raise ConfigError(f"--url must look like {look}, with no password and no query") from None
        self._query = query
        self._path += f"?{urlencode(query, errors='replace')}" * bool(query)

    def whole(self, content_type: str) -> bytes:
        content = bytearray()
        for piece in self.pieces(content_type):
            content += piece
            if len(content) > _MOST_BYTES:
                raise self.not_ours()
        return bytes(content)

    def pieces(self, content_type: str) -> Iterator[bytes]:
        try:
            with closing(self._connection()) as connection:
                connection.connect()
                connection.sock.settimeout(self._timeout)
                connection.request("GET", self._path, headers=self._credentials.headers())
                response = connection.getresponse()
                if response.status != 200:
                    raise self._refusal(response.status, response.read(_PIECE))
                # A proxy's login page also comes with a 200.
                if response.headers.get_content_type() != content_type:
                    raise self.not_ours()
                yield from iter(lambda: response.read(_PIECE), b"")
                if response.length:
                    raise self.not_ours()
        except OSError as error:
            raise Failure(f"cannot get an answer from {self.name}: {error}") from None
        except http.client.HTTPException:  # Its text may quote the answer, and that our token.
            raise Failure(f"the answer of {self.name} broke off, or is not HTTP") from None

    def not_ours(self) -> Failure:
        return Failure(f"the answer of {self.name} broke off, or is not a daemon's")

    def _refusal(self, status: int, content: bytes) -> Failure:
        if status == 404 and b"no model is called" in content:
            return Failure(f"{self.name} has no model called {dict(self._query).get('model')!r}")
        try:
            refused = json.decode(content, type=dict[str, str])
        except DecodeError:
            refused = {}
        if status == 400 and refused.get("reason") == "bad_request":
            return ConfigError(printable(refused.get("error", "")))
        return Failure(f"{self.name} answered HTTP {status}: {_ADVICE.get(status, 'see its log')}")
