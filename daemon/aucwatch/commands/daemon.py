"""The subcommands that run the daemon and look after it."""

import gc
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from click import argument, command, option
from msgspec.structs import asdict, replace

from aucwatch.commands import options
from aucwatch.config.model import Config, FieldMapping, Forward, Limits, Settings
from aucwatch.errors import ConfigError
from aucwatch.service.guards import Guards, access_of
from aucwatch.service.logs import log_as

if TYPE_CHECKING:
    from aucwatch.forward.plan import Plan


@command()
@options.config
@options.listen
@options.state_dir
@option("--in-memory", is_flag=True, help="Keep nothing on disk; a restart forgets all.")
@option("--forward", metavar="URL", help="Keep no windows: store events, and pass them on to that daemon.")
def run(config: Path | None, listen: str | None, state_dir: Path | None, in_memory: bool, forward: str | None) -> None:
    """Run the daemon: events in on POST /v1/events, figures out on /metrics."""

    def load() -> Config:
        loaded = with_flags(config, listen, state_dir, forward)
        log_as(loaded.log_format)
        return loaded

    if in_memory and state_dir:
        raise ConfigError("--in-memory keeps no state, so it cannot go with --state-dir")
    if (first := load()).forward:
        from aucwatch.forward.plan import hand_over

        if in_memory:
            raise ConfigError("a forwarder answers once events are on its disk, so it cannot go with --in-memory")
        hand_over(_plan(first, first.forward))

    from aucwatch.service.daemon import Daemon
    from aucwatch.web import serve

    # The modules are there for good, and would be most of what each full collection looks through.
    gc.freeze()
    # A config may be a pipe, which can be read only once.
    unused = [first]
    serve.run(Daemon(lambda: unused.pop() if unused else load(), in_memory))


def _plan(config: Config, forward: Forward) -> "Plan":
    from aucwatch.forward.plan import Plan

    if config.sources:
        raise ConfigError("a forwarder reads no sources; list them in its daemon's config, or use `aucwatch send`")
    if config.mapping != FieldMapping() or replace(config.settings, limits=Limits()) != Settings():
        raise ConfigError(
            "a forwarder does not read events, so fields, time_format, defaults and models belong in the config "
            "of its daemon; a sender can fill a field in its URL, as in ?model=fraud"
        )
    return Plan(
        version("aucwatch"),
        config.listen,
        config.state_dir,
        access_of(config),
        config.log_format,
        config.settings.limits.body_bytes,
        **asdict(forward),
    )


@command("check-config")
@argument("file", type=Path)
def check_config(file: Path) -> None:
    """Validate a config, and say it back in words."""
    from aucwatch.config.describe import describe
    from aucwatch.replay.terminal import show
    from aucwatch.service.references import reference_files
    from aucwatch.sources.check import check_sources

    config = with_flags(file)
    check_sources(config.sources)
    Guards(access_of(config))
    if config.forward:
        _plan(config, config.forward).endpoint()
    show("\n".join([describe(config), *reference_files(config)[1], ""]))


@command(epilog="NEW_DIR becomes a state folder of its own.")
@argument("target", type=Path, metavar="NEW_DIR")
@options.config
@options.state_dir
def backup(target: Path, config: Path | None, state_dir: Path | None) -> None:
    """Copy the state as of one instant. The daemon may be running."""
    from aucwatch.commit.folder import back_up
    from aucwatch.replay.terminal import printable, show

    back_up(with_flags(config, state_dir=state_dir).state_dir, target)
    show(f"The state is copied to {printable(str(target))}.\n")


@command()
@options.config
@options.state_dir
@option("--forget", multiple=True, metavar="MODEL", help="Also forget this model. Repeatable.")
def repair(config: Path | None, state_dir: Path | None, forget: tuple[str, ...]) -> None:
    """Make a state that the daemon refuses usable again. Back it up first."""
    from aucwatch.commit.repair import repair
    from aucwatch.replay.terminal import show

    for line in repair(with_flags(config, state_dir=state_dir).state_dir, forget):
        show(f"{line}\n")


def with_flags(
    file: Path | None, listen: str | None = None, state_dir: Path | None = None, forward: str | None = None
) -> Config:
    from aucwatch.config.load import load_config, parse_listen, parse_url

    config = load_config(file)
    if forward is not None:
        url = parse_url(forward)
        config = replace(config, forward=replace(config.forward or Forward(url), url=url))
    return replace(
        config, listen=parse_listen(listen) if listen else config.listen, state_dir=state_dir or config.state_dir
    )
