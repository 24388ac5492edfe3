"""The subcommands that run the daemon and look after it."""

from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Option

from aucwatch.cli.options import ConfigFile, Listen, StateDir
from aucwatch.config.model import Config
from aucwatch.errors import ConfigError


def run(
    config: ConfigFile = None,
    listen: Listen = None,
    state_dir: StateDir = None,
    in_memory: Annotated[bool, Option("--in-memory", help="Keep nothing on disk; a restart forgets all.")] = False,
) -> None:
    """Run the daemon: events in on POST /v1/events, figures out on /metrics."""
    from aucwatch.service.daemon import Daemon
    from aucwatch.web import serve

    if in_memory and state_dir:
        raise ConfigError("--in-memory keeps no state, so it cannot go with --state-dir")
    serve.run(Daemon(lambda: with_flags(config, listen, state_dir), in_memory))


def check_config(file: Annotated[Path, Argument(metavar="FILE")]) -> None:
    """Validate a config, and say it back in words."""
    from aucwatch.config.describe import describe
    from aucwatch.config.load import read_token
    from aucwatch.service.references import reference_files
    from aucwatch.sources.kafka.check import check_kafka
    from aucwatch.terminal.output import show

    config = with_flags(file)
    check_kafka(config.sources)
    if config.token_file:
        read_token(config.token_file)
    show("\n".join([describe(config), *reference_files(config)[1], ""]))


def backup(
    target: Annotated[Path, Argument(metavar="NEW_DIR", help="Becomes a state folder of its own.")],
    config: ConfigFile = None,
    state_dir: StateDir = None,
) -> None:
    """Copy the state as of one instant. The daemon may be running."""
    from aucwatch.store.folder import back_up
    from aucwatch.terminal.output import printable, show

    back_up(with_flags(config, state_dir=state_dir).state_dir, target)
    show(f"The state is copied to {printable(str(target))}.\n")


def repair(
    config: ConfigFile = None,
    state_dir: StateDir = None,
    forget: Annotated[list[str] | None, Option(metavar="MODEL", help="Also forget this model. Repeatable.")] = None,
) -> None:
    """Make a state that the daemon refuses usable again. Back it up first."""
    from aucwatch.store.repair import repair
    from aucwatch.terminal.output import show

    for line in repair(with_flags(config, state_dir=state_dir).state_dir, forget or ()):
        show(f"{line}\n")


def with_flags(file: Path | None, listen: str | None = None, state_dir: Path | None = None) -> Config:
    from aucwatch.config.load import load_config, parse_listen

    config = load_config(file)
    return replace(
        config, listen=parse_listen(listen) if listen else config.listen, state_dir=state_dir or config.state_dir
    )
