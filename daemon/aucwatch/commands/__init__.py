"""The `aucwatch` command: set up the process, and run a subcommand."""

import gc
import os
import signal
import sys

from aucwatch.errors import ConfigError, Failure
from aucwatch.service.logs import log_as, say_failure


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        # Before the slow imports. A reload that is asked for early waits until `web.serve` lets it through.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])

    # Nothing here gains from BLAS threads, and they spin on a sidecar's small share of a processor. They would start
    # when numpy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Batches are many short-lived objects with no cycles; looking through them every 700 is wasted work.
    gc.set_threshold(50_000)

    from aucwatch.commands.app import app

    log_as("text")
    try:
        app(prog_name="aucwatch")
    except Failure as error:
        say_failure(error)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
