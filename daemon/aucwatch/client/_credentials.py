"""Tokens and certificates in files, which are followed as they change. No message here repeats what a file holds.

Both ends of a connection use this, so it imports only the standard library.
"""

import logging
import ssl
from collections.abc import Callable
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, Generic, TypeVar

T = TypeVar("T")
File = str | PathLike[str] | None

_MOST_BYTES = 2**22

log = logging.getLogger("aucwatch.client")


class Followed(Generic[T]):
    """What `load` makes of some files. While they cannot be used, as in the middle of an update, the old value stays.

    Contents are compared, since times and inodes can miss a quick rewrite. Only the constructor raises: ValueError.
    """

    def __init__(self, load: Callable[[], T], *files: Path | None) -> None:
        self._load, self._files = load, [file for file in files if file]
        self._contents = [_read(file) for file in self._files]
        self.value = load()
        self.problem: str | None = None

    def refresh(self) -> T:
        names = " and ".join(map(str, self._files))
        try:
            contents = [_read(file) for file in self._files]
            if contents != self._contents:
                self.value, self._contents = self._load(), contents
                log.info("read %s again, after a change", names)
            self.problem = None
        except ValueError as error:
            if self.problem != str(error):
                log.warning("%s; what was last read from %s stays in use", error, names)
            self.problem = str(error)
        return self.value


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            content = opened.read(_MOST_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read the secret in {file}: {error.strerror}") from None
    if len(content) > _MOST_BYTES:
        raise ValueError(f"{file} is too large for a secret; is this the right file?")
    return content


def followed_tokens(file: Path) -> Followed[list[str]]:
    return Followed(partial(tokens_in, file), file)


def tokens_in(file: Path) -> list[str]:
    tokens = [token for line in _read(file).decode("utf-8-sig", "replace").split("\n") if (token := line.strip())]
    if not tokens:
        raise ValueError(f"{file} is empty; write the secret in it")
    if not all(map(_can_be_sent, tokens)):
        raise ValueError(f"{file} holds a token that cannot be sent; write each as one line of ASCII")
    return tokens


def _can_be_sent(token: str) -> bool:
    return token.isascii() and token.isprintable()


def followed_tls(server: bool, ca: Path | None, cert: Path | None, key: Path | None) -> Followed[ssl.SSLContext]:
    return Followed(partial(_context, server, ca, cert, key), ca, cert, key)


def _context(server: bool, ca: Path | None, cert: Path | None, key: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca:
            context.load_verify_locations(ca)
        elif not server:
            context.load_default_certs()
    except OSError:
        raise ValueError(f"{ca} holds no certificate in PEM form") from None
    try:
        if cert:
            context.load_cert_chain(cert, key, password="")  # Or OpenSSL would ask for one on the terminal.
    except OSError:
        raise ValueError(f"{cert} and {key or cert} are not a PEM certificate and its key, with no password") from None
    if server and ca:
        # Health probes have no certificate, so it is each route that insists on one.
        context.verify_mode = ssl.CERT_OPTIONAL
    return context


@cache
def _system_tls() -> ssl.SSLContext:
    return ssl.create_default_context()


class Credentials:
    """What a sender shows, and whom it trusts. Raises ValueError for what could never work."""

    def __init__(
        self,
        token: str | None = None,
        token_file: File = None,
        ca_file: File = None,
        cert_file: File = None,
        key_file: File = None,
    ) -> None:
        self._token = (token or "").strip()
        if not _can_be_sent(self._token):
            raise ValueError("the token must be one line of ASCII")
        if self._token and token_file:
            raise ValueError("give a token or a token file, not both")
        if key_file and not cert_file:
            raise ValueError("a key file needs its certificate file")
        # Absolute, as the program may change its folder. Not resolved, as an update may swap a link.
        self._files = [Path(file).absolute() if file else None for file in (token_file, ca_file, cert_file, key_file)]
        tokens, ca, cert, key = self._files
        self._tokens = followed_tokens(tokens) if tokens else None
        self._tls = followed_tls(False, ca, cert, key) if ca or cert else None

    @property
    def has_certificates(self) -> bool:
        return self._tls is not None

    def headers(self) -> dict[str, str]:
        """Of several tokens in a file, the first is sent."""
        token = self._tokens.refresh()[0] if self._tokens else self._token
        return {"Authorization": f"Bearer {token}"} if token else {}

    def tls(self) -> ssl.SSLContext:
        return self._tls.refresh() if self._tls else _system_tls()

    def __reduce__(self) -> tuple[Any, ...]:
        return Credentials, (self._token, *self._files)
