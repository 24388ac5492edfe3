"""The `report` subcommand."""

from pathlib import Path

from click import command, option

from aucwatch.commands import options
from aucwatch.commands.credentials import credential_options, credentials_of
from aucwatch.errors import ConfigError


@command()
@option("--html", type=Path, required=True, metavar="OUT", help="The file to write. It needs no network.")
@options.url
@option("--model", metavar="NAME", help="Only this model.")
@credential_options
def report(html: Path, url: str, model: str | None, **secrets: Path | None) -> None:
    """Save the validation report of a running daemon."""
    from aucwatch.commands.download import ReportEndpoint
    from aucwatch.replay.outputs import check_outputs, write_output
    from aucwatch.replay.terminal import say

    check_outputs([html], [], [file for file in secrets.values() if file])
    credentials = credentials_of(**secrets)
    try:
        endpoint = ReportEndpoint(url if "://" in url else f"http://{url}", credentials, model)
    except ValueError:
        look = "https://HOST:9282" if credentials.has_certificates else "http://127.0.0.1:9282"
        raise ConfigError(f"--url must look like {look}, with no password and no query") from None
    write_output(html, [endpoint.download()])
    say(f"The report is in {html}.")
