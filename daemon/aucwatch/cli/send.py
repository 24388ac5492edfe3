"""The `send` subcommand."""

from typing import Annotated

from typer import Option

from aucwatch.cli.credentials import CaFile, CertFile, KeyFile, TokenFile, credentials_of
from aucwatch.cli.options import Files, Fill, Ids, LabelTime, Predicted, Replace, filled, named_fields
from aucwatch.errors import ConfigError

_REPLY_SECONDS = 60.0


def send(
    files: Files,
    url: Annotated[str, Option("--url", metavar="URL", help="The daemon.")] = "http://127.0.0.1:9282",
    fill: Fill = None,
    replace: Replace = False,
    id: Ids = None,
    predicted: Predicted = None,
    label_time: LabelTime = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
    retry_for: Annotated[str, Option(metavar="DURATION", help="How long to go on trying one request.")] = "2m",
    again: Annotated[bool, Option("--again", help="Apply a file even if it was sent in the last day.")] = False,
) -> None:
    """Upload files to a daemon. Retries, and running it again within a day, count no event twice."""
    from aucwatch.config.load import parse_duration
    from aucwatch.decode.fields import naming_parameters
    from aucwatch.send.report import ReportingEndpoint
    from aucwatch.send.sender import Sender
    from aucwatch.send.upload import upload
    from aucwatch.terminal.inputs import find_inputs

    values = filled(fill, replace) | naming_parameters(named_fields(id, predicted=predicted, label_time=label_time))
    patience = parse_duration(retry_for)
    credentials = credentials_of(token_file, ca_file, cert_file, key_file)
    try:
        endpoint = ReportingEndpoint(url if "://" in url else f"http://{url}", credentials, _REPLY_SECONDS, values)
    except ValueError:
        look = "https://HOST:9282" if credentials.has_certificates else "http://127.0.0.1:9282"
        raise ConfigError(f"--url must look like {look}, with no password and no query") from None
    upload(find_inputs(files), Sender(endpoint, patience), values, again, endpoint.warned)
