"""The options by which a command gets into a daemon."""

import os
from collections.abc import Callable
from pathlib import Path

from click import option

from aucwatch.client._credentials import Credentials
from aucwatch.errors import ConfigError

_FILES = {
    "--token-file": "Holds the daemon's token. Default: the variable AUCWATCH_TOKEN.",
    "--ca-file": "Trust these certificates, and not the system's.",
    "--cert-file": "A client certificate to show.",
    "--key-file": "The key of that certificate.",
}


def credential_options(command: Callable[..., None]) -> Callable[..., None]:
    for flag, help_text in reversed(_FILES.items()):
        command = option(flag, type=Path, metavar="FILE", help=help_text)(command)
    return command


def credentials_of(
    token_file: Path | None, ca_file: Path | None, cert_file: Path | None, key_file: Path | None
) -> Credentials:
    tls_files = ca_file, cert_file, key_file
    try:
        return Credentials(None if token_file else os.environ.get("AUCWATCH_TOKEN"), token_file, *tls_files)
    except ValueError as error:
        raise ConfigError(str(error)) from None
