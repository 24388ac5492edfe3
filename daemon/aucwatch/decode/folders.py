"""Columns that stand in a file's path, as Hive and Spark write them: `version=2/day=2026-03-02/part-0.parquet`."""

from collections.abc import Iterable
from urllib.parse import unquote

from msgspec.structs import replace

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.config.spelling import plain
from aucwatch.decode.fields import FOLDER_LABEL, wanted

_NULL = "__HIVE_DEFAULT_PARTITION__"


def folder_columns(path: str, beside: Iterable[str] = ()) -> dict[str, str]:
    """By their plain names, without those that `beside` has. Of two folders with one name, the inner counts."""
    if "=" not in path:
        return {}
    parts = (folder.partition("=") for folder in path.split("/")[:-1])
    taken = set(map(plain, beside))
    columns = {plain(unquote(name)): unquote(value) for name, mark, value in parts if name and mark}
    return {name: value for name, value in columns.items() if value not in ("", _NULL) and name not in taken}


def with_folders(mapping: FieldMapping, path: str, settings: Settings) -> FieldMapping:
    """The folders fill what an event lacks, where `set` does not."""
    if not (columns := folder_columns(path)):
        return mapping
    fill = {
        FOLDER_LABEL if ours == "label" else ours: columns[plain(theirs)]
        for ours, theirs in wanted(mapping, settings).items()
        if plain(theirs) in columns
    }
    return replace(mapping, fill=fill | mapping.fill)
