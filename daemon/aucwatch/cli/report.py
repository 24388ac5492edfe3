"""The `report` subcommand."""

from pathlib import Path
from typing import Annotated

from typer import Option

from aucwatch.cli.credentials import CaFile, CertFile, KeyFile, TokenFile, credentials_of
from aucwatch.errors import ConfigError


def report(
    html: Annotated[Path, Option(metavar="OUT", help="The file to write. It needs no network.")],
    url: Annotated[str, Option("--url", metavar="URL", help="The daemon.")] = "http://127.0.0.1:9282",
    model: Annotated[str | None, Option(metavar="NAME", help="Only this model.")] = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
) -> None:
    """Save the validation report of a running daemon."""
    from aucwatch.replay.outputs import check_outputs, write_output
    from aucwatch.terminal.download import ReportEndpoint
    from aucwatch.terminal.output import say

    check_outputs([html], [], [file for file in (token_file, ca_file, cert_file, key_file) if file])
    credentials = credentials_of(token_file, ca_file, cert_file, key_file)
    try:
        endpoint = ReportEndpoint(url if "://" in url else f"http://{url}", credentials, model)
    except ValueError:
        look = "https://HOST:9282" if credentials.has_certificates else "http://127.0.0.1:9282"
        raise ConfigError(f"--url must look like {look}, with no password and no query") from None
    write_output(html, [endpoint.download()])
    say(f"The report is in {html}.")
