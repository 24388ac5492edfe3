"""Fetch the validation report from a running daemon."""

import http.client
from contextlib import closing

from aucwatch.client._credentials import Credentials
from aucwatch.client._post import Endpoint
from aucwatch.errors import Failure

_REPLY_SECONDS = 300.0
_MOST_BYTES = 256 * 2**20
_ADVICE = {
    401: "give its token with --token-file or AUCWATCH_TOKEN, and any client certificate with --cert-file",
    403: "this token may not read",
    404: "that is no daemon that keeps windows, or its release has no validation report",
    503: "it is starting or stopping; try again",
}


class ReportEndpoint(Endpoint):
    def __init__(self, url: str, credentials: Credentials, model: str | None) -> None:
        super().__init__(url, credentials, _REPLY_SECONDS, {"model": model} if model else {}, "/v1/report.html")
        self._model = model

    def download(self) -> bytes:
        try:
            with closing(self._connection()) as connection:
                connection.connect()
                connection.sock.settimeout(self._timeout)
                connection.request("GET", self._path, headers=self._credentials.headers())
                response = connection.getresponse()
                content = response.read(_MOST_BYTES)
        except OSError as error:
            raise Failure(f"cannot get the report from {self.name}: {error}") from None
        except http.client.HTTPException:  # Its text may quote the answer, and that our token.
            raise Failure(f"the answer of {self.name} broke off, or is not HTTP") from None
        if response.status == 404 and self._model is not None and b"no model is called" in content:
            raise Failure(f"{self.name} has no model called {self._model!r}")
        if response.status != 200:
            advice = _ADVICE.get(response.status, "see its log")
            raise Failure(f"{self.name} answered HTTP {response.status}: {advice}")
        # A proxy's login page also comes with a 200.
        if b'<script id="given"' not in content or not content.rstrip().endswith(b"</html>"):
            raise Failure(f"the answer of {self.name} broke off, or is not a report")
        return content
