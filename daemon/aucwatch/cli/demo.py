"""The `demo` subcommand."""

from aucwatch.cli.daemon import with_flags
from aucwatch.cli.options import Listen


def demo(listen: Listen = None) -> None:
    """Run the daemon in memory, on a simulated model that degrades and recovers."""
    from aucwatch.demo import feed

    feed.run(with_flags(None, listen).listen)
