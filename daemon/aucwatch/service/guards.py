"""The tokens and certificates that guard a port, as their files have them now."""

import hmac
import ssl
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct

from aucwatch.client._credentials import Followed, followed_tls, followed_tokens
from aucwatch.errors import ConfigError

if TYPE_CHECKING:
    from aucwatch.config.model import Config

Role = Literal["read", "write", "admin"]

KEYS: dict[Role, str] = {"admin": "auth.token_file", "write": "auth.write_token_file", "read": "auth.read_token_file"}


class GuardFiles(Struct, frozen=True):
    """The config's `auth` and `tls`, in a form that a forwarder can hold without loading the config's code."""

    admin: Path | None = None
    write: Path | None = None
    read: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None


def guard_files(config: "Config") -> GuardFiles:
    tls = (config.tls.cert_file, config.tls.key_file, config.tls.client_ca_file) if config.tls else (None, None, None)
    return GuardFiles(config.token_file, config.write_token_file, config.read_token_file, *tls)


class Holder(NamedTuple):
    role: Role
    number: int
    """The token's place in its file, which names it in the log and gives nothing of it away."""

    def __str__(self) -> str:
        return f"token {self.number} of {KEYS[self.role]}"


class Guards:
    def __init__(self, files: GuardFiles) -> None:
        self.files = files
        try:
            self._tokens = {role: followed_tokens(file) for role in KEYS if (file := getattr(files, role))}
            self._tls = followed_tls(True, files.client_ca, files.cert, files.key) if files.cert else None
        except ValueError as error:
            raise ConfigError(str(error)) from None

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
        return ("read" if role == "read" else "admin") in self._tokens

    def holders(self, offers: list[str]) -> dict[Role, Holder]:
        """The roles that any of these texts is a token of."""
        sent = [offer.strip().encode(errors="replace") for offer in offers]
        return {
            role: Holder(role, number)
            for role, tokens in self._tokens.items()
            for number, token in enumerate(tokens.value, 1)
            for offer in sent
            if hmac.compare_digest(offer, token.encode())
        }
