"""Options that several subcommands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aucwatch.errors import ConfigError

ConfigFile = Annotated[Path | None, Option("--config", "-c", metavar="FILE", help="A YAML config. None is needed.")]
Listen = Annotated[str | None, Option(metavar="HOST:PORT", help="Where to listen. Default: 127.0.0.1:9282.")]
StateDir = Annotated[Path | None, Option(metavar="DIR", help="The state folder. Default: aucwatch-data.")]
Files = Annotated[
    list[str], Argument(metavar="FILE", help="CSV, JSON Lines, a JSON array, gzip or Parquet. - is standard input.")
]
Fill = Annotated[
    list[str] | None, Option("--set", metavar="FIELD=VALUE", help="Fill a field where events lack it. Repeatable.")
]


def assignments(flag: str, texts: list[str] | None) -> dict[str, str]:
    found = {}
    for text in texts or ():
        name, _, value = map(str.strip, text.partition("="))
        if not name or not value or not text.isprintable():
            raise ConfigError(f"{flag} takes NAME=VALUE, not {text!r}")
        found[name] = value
    return found
