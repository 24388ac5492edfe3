"""The subcommands, gathered. Each imports its work when it runs, so the daemon carries no other's weight."""

from importlib.metadata import version
from typing import Annotated

import typer

from aucwatch.cli import daemon, demo, pool, replay, report, send

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(daemon.run)
app.command()(demo.demo)
app.command()(replay.replay)
app.command()(send.send)
app.command()(report.report)
app.command()(pool.pool)
app.command()(daemon.check_config)
app.command()(daemon.backup)
app.command()(daemon.repair)


def _show_version(asked: bool) -> None:
    if asked:
        from aucsketch import BACKEND
        from aucwatch.terminal.output import show

        show(f"aucwatch {version('aucwatch')} ({BACKEND} core)\n")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version and the core.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Tell when a model in production has stopped ranking well: exact sliding AUC and drift, for Prometheus."""
