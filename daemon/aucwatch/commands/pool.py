"""The `pool` subcommand."""

from pathlib import Path

from click import IntRange, argument, command, option

from aucwatch.commands.credentials import credential_options, credentials_of
from aucwatch.errors import ConfigError


@command(epilog="Each URL is a daemon. Each address of a name is a replica of its own.")
@argument("urls", nargs=-1, required=True, metavar="URL...")
@option("--listen", default="127.0.0.1:9382", metavar="HOST:PORT", help="Where to listen.")
@option("--expect", type=IntRange(1), default=1, metavar="N", help="With fewer replicas, figures are marked partial.")
@option("--interval", default="15s", metavar="DURATION", help="How often to fetch.")
@option("--timeout", default="10s", metavar="DURATION", help="How long a replica may take to answer.")
@credential_options
@option("--config", "-c", type=Path, metavar="FILE", help="A config with the pool's own auth, hosts, tls and log.")
def pool(
    urls: tuple[str, ...],
    listen: str,
    expect: int,
    interval: str,
    timeout: str,
    config: Path | None,
    **secrets: Path | None,
) -> None:
    """Export the exact figures of several daemons' windows taken together."""
    from aucwatch.config.load import load_config, parse_duration, parse_listen
    from aucwatch.pool.targets import parse_targets
    from aucwatch.service.guards import Guards, access_of
    from aucwatch.service.logs import log_as
    from aucwatch.web import pool as server

    every, patience = parse_duration(interval), parse_duration(timeout)
    if not every or not patience:
        raise ConfigError("--interval and --timeout must be above zero")
    targets = parse_targets(list(urls), credentials_of(**secrets))
    own = load_config(config)
    log_as(own.log_format)
    address = parse_listen(listen)
    guards = Guards(access_of(own), address[0])
    server.run(server.Pool(targets, every, patience, expect, guards=guards), address)
