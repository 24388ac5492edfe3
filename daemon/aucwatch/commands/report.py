"""The `report` subcommand."""

from pathlib import Path

from click import command, option

from aucwatch.commands import options
from aucwatch.commands.credentials import credential_options, credentials_of


@command()
@option("--html", type=Path, required=True, metavar="OUT", help="The file to write. It needs no network.")
@options.url
@option("--model", metavar="NAME", help="Only this model.")
@credential_options
def report(html: Path, url: str, model: str | None, **secrets: Path | None) -> None:
    """Save the validation report of a running daemon."""
    from aucwatch.commands.download import Download
    from aucwatch.replay.outputs import check_outputs, write_output
    from aucwatch.replay.terminal import say

    check_outputs([html], [], [file for file in secrets.values() if file])
    download = Download(url, credentials_of(**secrets), "/v1/report.html", [("model", model)] if model else [])
    content = download.whole("text/html")
    if b'<script id="given"' not in content or not content.rstrip().endswith(b"</html>"):
        raise download.not_ours()
    write_output(html, [content])
    say(f"The report is in {html}.")
