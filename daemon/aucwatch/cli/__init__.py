"""The `aucwatch` command. Each subcommand imports its work when it runs, so the daemon carries no other's weight."""

import gc
import logging
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from aucwatch.cli import daemon, demo, pool, replay, send
from aucwatch.errors import ConfigError, Failure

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
app.command()(pool.pool)
app.command()(daemon.check_config)
app.command()(daemon.backup)


def _show_version(asked: bool) -> None:
    if asked:
        from aucsketch import BACKEND
        from aucwatch.replay.terminal import show

        show(f"aucwatch {version('aucwatch')} ({BACKEND} core)\n")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version and the core.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Tell when a model in production has stopped ranking well: exact sliding AUC and drift, for Prometheus."""


def main() -> None:
    # Nothing here gains from BLAS threads, and they spin on a sidecar's small share of a processor.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Batches are many short-lived objects with no cycles; looking through them every 700 is wasted work.
    gc.set_threshold(50_000)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    try:
        app(prog_name="aucwatch")
    except Failure as error:
        print(f"aucwatch: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
