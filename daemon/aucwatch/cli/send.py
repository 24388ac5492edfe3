"""The `send` subcommand."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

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
    token_file: Annotated[
        Path | None, Option(metavar="FILE", help="Holds the daemon's token. Default: the variable AUCWATCH_TOKEN.")
    ] = None,
    retry_for: Annotated[str, Option(metavar="DURATION", help="How long to go on trying one request.")] = "2m",
    again: Annotated[bool, Option("--again", help="Apply a file even if it was sent in the last day.")] = False,
) -> None:
    """Upload files to a daemon. Retries, and running it again within a day, count no event twice."""
    from aucwatch.client._post import Endpoint
    from aucwatch.config.load import parse_duration, read_token
    from aucwatch.decode.fields import naming_parameters
    from aucwatch.send.sender import Sender
    from aucwatch.send.upload import upload
    from aucwatch.terminal.inputs import find_inputs

    values = filled(fill, replace) | naming_parameters(named_fields(id, predicted=predicted, label_time=label_time))
    patience = parse_duration(retry_for)
    token = read_token(token_file) if token_file else os.environ.get("AUCWATCH_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise ConfigError("the token must be one line of ASCII")
    try:
        endpoint = Endpoint(url if "://" in url else f"http://{url}", token, _REPLY_SECONDS, values)
    except ValueError:
        raise ConfigError("--url must look like http://127.0.0.1:9282, with no password and no query") from None
    upload(find_inputs(files), Sender(endpoint, patience), values, again)
