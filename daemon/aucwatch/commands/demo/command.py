"""The `demo` subcommand."""

from click import command

from aucwatch.commands import options
from aucwatch.commands.daemon import with_flags


@command()
@options.listen
def demo(listen: str | None) -> None:
    """Run the daemon in memory, on simulated models that degrade and recover."""
    from aucwatch.commands.demo import feed

    feed.run(with_flags(None, listen).listen)
