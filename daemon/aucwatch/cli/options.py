"""Options that several subcommands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aucwatch.errors import ConfigError

ConfigFile = Annotated[Path | None, Option("--config", "-c", metavar="FILE", help="A YAML config. None is needed.")]
Listen = Annotated[str | None, Option(metavar="HOST:PORT", help="Where to listen. Default: 127.0.0.1:9282.")]
StateDir = Annotated[Path | None, Option(metavar="DIR", help="The state folder. Default: aucwatch-data.")]
Files = Annotated[
    list[str],
    Argument(
        metavar="FILE", help="CSV, JSON Lines, a JSON array, gzip or Parquet, or a folder of them. - is standard input."
    ),
]
Fill = Annotated[
    list[str] | None, Option("--set", metavar="FIELD=VALUE", help="Fill a field where events lack it. Repeatable.")
]
Ids = Annotated[
    list[str] | None,
    Option("--id", metavar="FIELD", help="The column that joins scores to labels. Repeat it for an id of several."),
]
Predicted = Annotated[
    str | None, Option(metavar="FIELD", help="The column of the predicted class. The score is then its confidence.")
]
LabelTime = Annotated[
    str | None, Option(metavar="FIELD", help="The column of the label's time, in a row that also has the score's.")
]
Replace = Annotated[
    bool, Option("--replace", help="Labels correct earlier ones for their id, and an empty label takes one back.")
]


def named_fields(ids: list[str] | None, **single: str | None) -> dict[str, list[str]]:
    """Their names for each of our fields that a flag names."""
    if ids and len(set(ids)) < len(ids):
        raise ConfigError("--id names one column twice")
    named = {"id": list(filter(None, ids or ()))} | {ours: [theirs] for ours, theirs in single.items() if theirs}
    return {ours: names for ours, names in named.items() if names}


def filled(texts: list[str] | None, replace: bool) -> dict[str, str]:
    """What `--set` and `--replace` fill in."""
    return assignments("--set", texts) | ({"replace": "true"} if replace else {})


def assignments(flag: str, texts: list[str] | None) -> dict[str, str]:
    found = {}
    for text in texts or ():
        name, _, value = map(str.strip, text.partition("="))
        if not name or not value or not text.isprintable():
            raise ConfigError(f"{flag} takes NAME=VALUE, not {text!r}")
        found[name] = value
    return found
