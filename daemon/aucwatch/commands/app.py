"""The subcommands, gathered. Each imports its work when it runs, so the daemon carries no other's weight."""

from importlib.metadata import version
from typing import Any

import click

from aucwatch.commands import daemon, pool, query, replay, report
from aucwatch.commands.demo.command import demo
from aucwatch.commands.send.command import send

_COMMANDS = (
    daemon.run,
    demo,
    replay.replay,
    send,
    report.report,
    query.query,
    query.slices,
    query.export,
    query.gate,
    pool.pool,
    daemon.check_config,
    daemon.backup,
    daemon.repair,
)
for _command in _COMMANDS:
    _command.short_help = _command.help  # Click would cut it short.


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which a newcomer needs them."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)  # As a shell expects. Click would give 1, which means a failure.


def _show_version(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        from aucsketch import BACKEND
        from aucwatch.replay.terminal import show

        show(f"aucwatch {version('aucwatch')} ({BACKEND} core)\n")
        context.exit()


@click.group(
    cls=_Commands,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120},
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and the core.",
)
def app() -> None:
    """Tell when a model in production has stopped ranking well: exact sliding AUC and drift, for Prometheus."""
