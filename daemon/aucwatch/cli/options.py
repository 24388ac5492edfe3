"""Options that several subcommands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

ConfigFile = Annotated[Path | None, Option("--config", "-c", metavar="FILE", help="A YAML config. None is needed.")]
Listen = Annotated[str | None, Option(metavar="HOST:PORT", help="Where to listen. Default: 127.0.0.1:9282.")]
StateDir = Annotated[Path | None, Option(metavar="DIR", help="The state folder. Default: aucwatch-data.")]
