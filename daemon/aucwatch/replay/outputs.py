"""The files that a replay writes."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from aucwatch.errors import ConfigError, Failure
from aucwatch.replay.inputs import Input
from aucwatch.replay.terminal import printable

_DATA_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".gz", ".parquet", ".yaml", ".yml"}


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Input], also_read: Sequence[Path]) -> None:
    """Refuse, before any work is done, a path that would destroy data or cannot be written."""
    read = [source.status for source in inputs] + [path.stat() for path in also_read if os.access(path, os.F_OK)]
    if len(set(map(os.path.realpath, outputs))) < len(outputs):
        raise ConfigError("--html and --openmetrics name the same file")
    for path in outputs:
        name, exists = printable(str(path)), os.access(path, os.F_OK)
        if exists and any(os.path.samestat(path.stat(), status) for status in read):
            raise ConfigError(f"{name} is an input, and would be overwritten; name another output")
        # In `--html *.csv` the first input is taken for the output.
        if exists and path.suffix.lower() in _DATA_SUFFIXES:
            raise ConfigError(f"{name} looks like an input, and would be overwritten; name another output")
        if exists and path.is_dir():
            raise ConfigError(f"{name} is a directory; name a file in it")
        if not os.access(path if exists else path.parent, os.W_OK):
            raise ConfigError(f"cannot write {name}: its folder is missing, or writing is not allowed")


def write_output(path: Path, parts: Iterable[bytes]) -> None:
    try:
        with path.open("wb") as file:
            file.writelines(parts)
    except OSError as error:
        raise Failure(f"cannot write {printable(str(path))}: {error.strerror}") from None
