"""The `demo` subcommand."""

from click import command

from aucwatch.cli import options
from aucwatch.cli.daemon import with_flags


@command()
@options.listen
def demo(listen: str | None) -> None:
    """Run the daemon in memory, on simulated models that degrade and recover."""
    from aucwatch.demo import feed

    feed.run(with_flags(None, listen).listen)
