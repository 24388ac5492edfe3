"""The `pool` subcommand."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aucwatch.cli.credentials import CaFile, CertFile, KeyFile, TokenFile, credentials_of
from aucwatch.errors import ConfigError


def pool(
    urls: Annotated[
        list[str], Argument(metavar="URL...", help="The daemons. Each address of a name is a replica of its own.")
    ],
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Where to listen.")] = "127.0.0.1:9382",
    expect: Annotated[int, Option(metavar="N", min=1, help="With fewer replicas, figures are marked partial.")] = 1,
    interval: Annotated[str, Option(metavar="DURATION", help="How often to fetch.")] = "15s",
    timeout: Annotated[str, Option(metavar="DURATION", help="How long a replica may take to answer.")] = "10s",
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    cert_file: CertFile = None,
    key_file: KeyFile = None,
    config: Annotated[
        Path | None, Option("--config", "-c", metavar="FILE", help="A config with the pool's own auth, tls and log.")
    ] = None,
) -> None:
    """Export the exact figures of several daemons' windows taken together."""
    from aucwatch.config.load import load_config, parse_duration, parse_listen
    from aucwatch.pool.targets import parse_targets
    from aucwatch.service.guards import Guards, guard_files
    from aucwatch.service.logs import log_as
    from aucwatch.web import pool as server

    every, patience = parse_duration(interval), parse_duration(timeout)
    if not every or not patience:
        raise ConfigError("--interval and --timeout must be above zero")
    targets = parse_targets(urls, credentials_of(token_file, ca_file, cert_file, key_file))
    own = load_config(config)
    log_as(own.log_format)
    guards = Guards(guard_files(own))
    server.run(server.Pool(targets, every, patience, expect, guards=guards), parse_listen(listen))
