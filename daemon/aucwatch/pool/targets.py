"""The URLs that the pool is given, and the addresses behind them."""

import asyncio
import socket
from base64 import b64encode
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from yarl import URL

from aucwatch.client._credentials import Credentials
from aucwatch.config.model import Config
from aucwatch.errors import ConfigError
from aucwatch.export.view import FILTERS

Resolver = Callable[[str], Awaitable[list[str]]]
"""A host's addresses. Raises `OSError`."""


@dataclass(frozen=True)
class Target:
    url: URL
    """Without credentials or filters, so it is safe to show."""
    filters: tuple[tuple[str, str], ...]
    authorization: str | None = field(repr=False, compare=False)
    """From the URL's password, which goes before a token."""
    credentials: Credentials = field(default_factory=Credentials, repr=False, compare=False)

    @property
    def host(self) -> str:
        return self.url.raw_host or ""


def parse_targets(texts: Sequence[str], credentials: Credentials | None = None) -> list[Target]:
    targets = list(dict.fromkeys(_target(text, f"URL {number}") for number, text in enumerate(texts, 1)))
    if len({target.filters for target in targets}) > 1:
        raise ConfigError("every URL needs the same filters, or a part of the replicas would pass for all of them")
    if credentials and credentials.has_certificates and all(target.url.scheme == "http" for target in targets):
        raise ConfigError("certificates are used only with URLs that start with https://")
    return [replace(target, credentials=credentials or target.credentials) for target in targets]


def _target(text: str, place: str) -> Target:
    """No message repeats the text, which may hold a password."""
    try:
        url = URL(text.strip() if "://" in text else f"http://{text.strip()}")
        if "://" not in text and url.explicit_port is None:
            url = url.with_port(Config().listen[1])
        host = (url.raw_host or "").encode("idna")
        if url.scheme not in ("http", "https") or not host or b" " in host or not url.port:
            raise ValueError
    except ValueError:
        raise ConfigError(f"{place} must look like http://HOST:9282, with any password percent-encoded") from None
    if "@" in url.raw_path or url.fragment:
        raise ConfigError(f"{place} has @ in its path, or a #; in a password, write / as %2F, ? as %3F and # as %23")
    if url.query.keys() - set(FILTERS):
        raise ConfigError(f"{place} has a query that is not a filter; the filters are {', '.join(FILTERS)}")

    authorization = None
    if url.user or url.password:
        authorization = "Basic " + b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
    path = url.raw_path.rstrip("/").removesuffix("/v1/sketch")
    return Target(url.with_user(None).with_path(path, encoded=True), tuple(sorted(url.query.items())), authorization)


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]
