"""The options by which a command gets into a daemon."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from aucwatch.client._credentials import Credentials
from aucwatch.errors import ConfigError

TokenFile = Annotated[
    Path | None, Option(metavar="FILE", help="Holds the daemon's token. Default: the variable AUCWATCH_TOKEN.")
]
CaFile = Annotated[Path | None, Option(metavar="FILE", help="Trust these certificates, and not the system's.")]
CertFile = Annotated[Path | None, Option(metavar="FILE", help="A client certificate to show.")]
KeyFile = Annotated[Path | None, Option(metavar="FILE", help="The key of that certificate.")]


def credentials_of(token_file: Path | None, *tls_files: Path | None) -> Credentials:
    try:
        return Credentials(None if token_file else os.environ.get("AUCWATCH_TOKEN"), token_file, *tls_files)
    except ValueError as error:
        raise ConfigError(str(error)) from None
