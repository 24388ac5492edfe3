"""The `demo` subcommand."""

from aucwatch.cli.daemon import with_flags
from aucwatch.cli.options import Listen


def demo(listen: Listen = None) -> None:
    """Run the daemon in memory, on simulated models that degrade and recover."""
    from aucwatch.demo import feed

    feed.run(with_flags(None, listen).listen)
