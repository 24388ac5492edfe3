"""Options that several subcommands take."""

from collections.abc import Callable, Sequence
from pathlib import Path

from click import argument, option

from aucwatch.errors import ConfigError

config = option("--config", "-c", type=Path, metavar="FILE", help="A YAML config. None is needed.")
listen = option("--listen", metavar="HOST:PORT", help="Where to listen. Default: 127.0.0.1:9282.")
state_dir = option("--state-dir", type=Path, metavar="DIR", help="The state folder. Default: aucwatch-data.")
LOCAL_URL = "http://127.0.0.1:9282"
url = option("--url", default=LOCAL_URL, metavar="URL", help="The daemon.")
files = argument("files", nargs=-1, required=True, metavar="FILE...")
FILES_HELP = "A FILE is CSV, JSON Lines, a JSON array, gzip or Parquet, or a folder of them. - is standard input."
_COLUMNS = (
    option(
        "--set", "fill", multiple=True, metavar="FIELD=VALUE", help="Fill a field where events lack it. Repeatable."
    ),
    option(
        "--replace", is_flag=True, help="Labels correct earlier ones for their id, and an empty label takes one back."
    ),
    option("--score", metavar="FIELD", help="The column that holds the score."),
    option("--label", metavar="FIELD", help="The column that holds the label."),
    option("--time", metavar="FIELD", help="The column that holds the time."),
    option(
        "--id",
        multiple=True,
        metavar="FIELD",
        help="The column that joins scores to labels. Repeat it for an id of several, or for each file's own name.",
    ),
    # Not --version, which is a filter in the commands that ask about files.
    option("--version-column", metavar="FIELD", help="The column that holds the model's version."),
    option("--predicted", metavar="FIELD", help="The column of the predicted class. The score is then its confidence."),
    option("--label-time", metavar="FIELD", help="The column of the label's time, in a row that also has the score's."),
    option("--time-format", metavar="PATTERN", help="Such as %d/%m/%Y, or excel."),
    option("--timezone", metavar="ZONE", help="Of times that name none. Default: the config's, or UTC."),
)


def columns(command: Callable[..., None]) -> Callable[..., None]:
    """How to read the columns of a file, for `replay` and `send` alike."""
    for add in reversed(_COLUMNS):
        command = add(command)
    return command


def named_fields(ids: Sequence[str], **single: str | None) -> dict[str, list[str]]:
    """Their names for each of our fields that a flag names."""
    if len(set(ids)) < len(ids):
        raise ConfigError("--id names one column twice")
    named = {"id": list(filter(None, ids))}
    named |= {flag.removesuffix("_column"): [theirs] for flag, theirs in single.items() if theirs}
    return {ours: names for ours, names in named.items() if names}


def filled(texts: Sequence[str], replace: bool) -> dict[str, str]:
    """What `--set` and `--replace` fill in."""
    return assignments("--set", texts) | ({"replace": "true"} if replace else {})


def assignments(flag: str, texts: Sequence[str]) -> dict[str, str]:
    found = {}
    for text in texts:
        name, _, value = map(str.strip, text.partition("="))
        if not name or not value or not text.isprintable():
            raise ConfigError(f"{flag} takes NAME=VALUE, not {text!r}")
        found[name] = value
    return found
