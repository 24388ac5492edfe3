"""The `send` subcommand."""

from itertools import groupby, zip_longest
from operator import itemgetter
from pathlib import Path

from click import command, option

from aucwatch.commands import options
from aucwatch.commands.credentials import credential_options, credentials_of
from aucwatch.commands.options import filled, named_fields
from aucwatch.errors import ConfigError

_REPLY_SECONDS = 60.0


@command(epilog=options.FILES_HELP)
@options.files
@options.url
@options.columns
@credential_options
@option("--retry-for", default="2m", metavar="DURATION", help="How long to go on trying one request.")
@option("--again", is_flag=True, help="Apply rows even if this file has brought them before.")
def send(
    files: tuple[str, ...],
    url: str,
    fill: tuple[str, ...],
    replace: bool,
    score: str | None,
    label: str | None,
    time: str | None,
    id: tuple[str, ...],
    version_column: str | None,
    predicted: str | None,
    label_time: str | None,
    time_format: str | None,
    timezone: str | None,
    retry_for: str,
    again: bool,
    **secrets: Path | None,
) -> None:
    """Upload files to a daemon. Retries, and sending a file again, count no event twice."""
    from aucwatch.commands.send.report import ReportingEndpoint
    from aucwatch.commands.send.sender import Sender
    from aucwatch.commands.send.upload import upload
    from aucwatch.config.load import parse_duration
    from aucwatch.decode.fields import NEEDS_TIMES, naming_parameters
    from aucwatch.replay.inputs import find_inputs, own_ids

    times = {"time": time, "label_time": label_time, "time_format": time_format, "timezone": timezone}
    named = named_fields(id, score=score, label=label, version=version_column, predicted=predicted, **times)
    values = filled(fill, replace)
    patience = parse_duration(retry_for)
    credentials = credentials_of(**secrets)

    def endpoint_for(fields: dict[str, list[str]]) -> ReportingEndpoint:
        query = values | naming_parameters(fields) | {NEEDS_TIMES: "true"}
        try:
            return ReportingEndpoint(url if "://" in url else f"http://{url}", credentials, _REPLY_SECONDS, query)
        except ValueError:
            look = "https://HOST:9282" if credentials.has_certificates else "http://127.0.0.1:9282"
            raise ConfigError(f"--url must look like {look}, with no password and no query") from None

    endpoint, inputs = endpoint_for(named), find_inputs(list(files))
    shares = [
        (Sender(endpoint_for(named | {"id": [own]}) if own else endpoint, patience), [source for source, _ in alike])
        for own, alike in groupby(zip_longest(inputs, own_ids(inputs, named.get("id", ()))), itemgetter(1))
    ]
    upload(shares, values, again, endpoint.warned, named)
