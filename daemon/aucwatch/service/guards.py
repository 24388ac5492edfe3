"""What guards a port: its tokens and certificates, as their files have them now, and the names that it answers to."""

import hmac
import ipaddress
import logging
import os
import secrets
import ssl
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct

from aucwatch.client._credentials import Followed, followed_tls, followed_tokens
from aucwatch.errors import ConfigError, Failure

if TYPE_CHECKING:
    from aucwatch.config.model import Config

log = logging.getLogger(__name__)

TokenKind = Literal["read", "write", "admin"]
Role = Literal["scrape", "read", "private", "write", "admin"]
"""What a route is for. A `private` one gives an id, a single score or quoted input; `read`, only figures."""

KEYS: dict[TokenKind, str] = {
    "admin": "auth.token_file",
    "write": "auth.write_token_file",
    "read": "auth.read_token_file",
}
GENERATED = "generated.token"


def token_for(role: Role) -> TokenKind:
    """An admin token serves as well."""
    return "write" if role == "write" else "admin" if role == "admin" else "read"


class Access(Struct, frozen=True):
    """The config's `auth`, `tls` and `hosts`, in a form that a forwarder can hold without loading the config's code."""

    open: bool = False
    hosts: tuple[str, ...] = ()
    admin: Path | None = None
    write: Path | None = None
    read: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None


def access_of(config: "Config") -> Access:
    tls = (config.tls.cert_file, config.tls.key_file, config.tls.client_ca_file) if config.tls else (None, None, None)
    tokens = config.token_file, config.write_token_file, config.read_token_file
    return Access(config.open, config.hosts, *tokens, *tls)


class Holder(NamedTuple):
    file: str
    number: int
    """The token's place in its file, which names it in the log and gives nothing of it away."""

    def __str__(self) -> str:
        return f"token {self.number} of {self.file}"


class Guards:
    def __init__(self, access: Access, host: str = "localhost", folder: Path | None = None) -> None:
        """`host` is what the port listens on. `folder` is where a token may be kept, if one must be made."""
        self.access, self._host, self._folder = access, host, folder
        files: dict[TokenKind, Path] = {kind: file for kind in KEYS if (file := getattr(access, kind))}
        anonymous = not files and not access.client_ca
        self._generated = anonymous and not access.open and not is_loopback(host)
        if self._generated:
            files["admin"] = _generated_token(host, folder)
        self._any_name = bool(files or access.client_ca or (access.open and not access.hosts))
        self._names = frozenset(map(_plain, access.hosts))
        try:
            self._tokens = {kind: followed_tokens(file) for kind, file in files.items()}
            self._tls = followed_tls(True, access.client_ca, access.cert, access.key) if access.cert else None
        except ValueError as error:
            raise ConfigError(str(error)) from None

    def renewed(self, access: Access) -> "Guards":
        """For a reload, which moves neither the port nor the folder."""
        return Guards(access, self._host, self._folder)

    @property
    def tls(self) -> ssl.SSLContext | None:
        return self._tls.value if self._tls else None

    @property
    def usable(self) -> bool:
        """False while a file is broken, and its earlier content is in use."""
        return not any(each.problem for each in self._followed())

    def refresh(self) -> None:
        for each in self._followed():
            each.refresh()

    def _followed(self) -> list[Followed[list[str]] | Followed[ssl.SSLContext]]:
        return [*self._tokens.values(), *([self._tls] if self._tls else [])]

    def needs_token(self, role: Role) -> bool:
        if role == "scrape":
            return "read" in self._tokens
        if role == "read":
            return "read" in self._tokens or self._generated
        return bool(self._tokens)

    def file_of(self, kind: TokenKind) -> str:
        """Names the file whose tokens serve for that kind."""
        return GENERATED if self._generated else KEYS[kind if kind in self._tokens else "admin"]

    def holders(self, offers: list[str]) -> dict[TokenKind, Holder]:
        """The kinds that any of these texts is a token of."""
        sent = [offer.strip().encode(errors="replace") for offer in offers]
        return {
            kind: Holder(self.file_of(kind), number)
            for kind, tokens in self._tokens.items()
            for number, token in enumerate(tokens.value, 1)
            for offer in sent
            if hmac.compare_digest(offer, token.encode())
        }

    def answers_to(self, host_header: str) -> bool:
        """A web page can point a name of its own at this machine. With no token, only the name gives that away."""
        return self._any_name or self.is_own_name(host_header)

    def is_own_name(self, host_header: str) -> bool:
        name = _plain(host_header)
        return name == "localhost" or name in self._names or _address(name) is not None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


@lru_cache(64)
def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _plain(host: str) -> str:
    """Without the port, the brackets of an IPv6 address, capitals or a final dot."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().removesuffix(".")


def _generated_token(host: str, folder: Path | None) -> Path:
    if folder is None:
        raise ConfigError(
            f"{host} is beyond loopback, and with no state folder there is nowhere to keep a generated token; "
            "in a config, set auth.token_file, or auth.open to serve everybody"
        )
    file = folder.absolute() / GENERATED
    try:
        if not file.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The file is private from its first moment, and gets its name only once it is whole.
            with tempfile.NamedTemporaryFile("w", dir=folder, prefix=f"{GENERATED}.", delete=False) as new:
                print(secrets.token_hex(24), file=new, flush=True)
                os.fsync(new.fileno())
            Path(new.name).rename(file)
        elif file.stat().st_mode & 0o077:  # Kubernetes opens a volume's files to the pod's group.
            file.chmod(0o600)
    except OSError as error:
        raise Failure(f"cannot keep a token in {file}: {error.strerror}") from None
    log.warning("%s is beyond loopback, so all but /metrics and the probes need the token in %s", host, file)
    return file
