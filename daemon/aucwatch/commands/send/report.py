"""Some warnings, such as a score that runs backwards, are in no receipt: they need all the daemon's pairs."""

import http.client
from contextlib import closing

import msgspec

from aucwatch.client._post import Endpoint

_MOST_BYTES = 8 * 2**20
_QUERY = "segment=&window=none"
"""It matches no window, so the daemon works out no figures."""


class _Version(msgspec.Struct):
    model: str
    version: str
    predictions: int
    labelled_predictions: int
    warnings: list[str] = []


class Warned(msgspec.Struct):
    """The warnings in a daemon's report."""

    warnings: list[str] = []
    versions: list[_Version] = []

    def since(self, before: "Warned") -> tuple[list[str], dict[tuple[str, str], list[str]]]:
        """The new general warnings, and those of each version that has had events."""
        changed = [each for each in self.versions if each.warnings and each not in before.versions]
        general = [text for text in self.warnings if text not in before.warnings]
        return general, {(each.model, each.version): each.warnings for each in changed}


class ReportingEndpoint(Endpoint):
    def warned(self) -> Warned:
        """Nothing, from a forwarder or for a token that may only write."""
        path = f"{self._path.partition('?')[0].removesuffix('events')}report?{_QUERY}"
        try:
            with closing(self._connection()) as connection:
                connection.request("GET", path, headers=self._credentials.headers())
                return msgspec.json.decode(connection.getresponse().read(_MOST_BYTES), type=Warned)
        except (OSError, http.client.HTTPException, msgspec.DecodeError, UnicodeError):
            return Warned()
