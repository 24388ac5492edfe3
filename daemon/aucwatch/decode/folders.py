"""Columns that stand in a file's path, as Hive and Spark write them: `version=2/day=2026-03-02/part-0.parquet`."""

from collections.abc import Iterable
from datetime import datetime
from urllib.parse import unquote

from msgspec.structs import replace

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.config.spelling import plain
from aucwatch.decode.fields import FOLDER_LABEL, wanted

_NULL = "__HIVE_DEFAULT_PARTITION__"
_DATE_PARTS = ("year", "month", "day", "hour")


def folder_columns(path: str, beside: Iterable[str] = ()) -> dict[str, str]:
    """By their plain names, without those that `beside` has. Of two folders with one name, the inner counts."""
    if "=" not in path:
        return {}
    parts = (folder.partition("=") for folder in path.split("/")[:-1])
    taken = set(map(plain, beside))
    columns = {plain(unquote(name)): unquote(value) for name, mark, value in parts if name and mark}
    columns = {name: value for name, value in columns.items() if value not in ("", _NULL)}
    return {name: value for name, value in (_date(columns) | columns).items() if name not in taken}


def _date(columns: dict[str, str]) -> dict[str, str]:
    """The column `time`, where the folders spell a date: `year=2026/month=3/day=2`, and perhaps `hour=14`."""
    try:
        year, month, day, hour = (int(({"hour": "0"} | columns)[part]) for part in _DATE_PARTS)
        return {"time": datetime(year, month, day, hour).isoformat()} if year >= 1970 else {}
    except (KeyError, ValueError, OverflowError):
        return {}


def with_folders(mapping: FieldMapping, path: str, settings: Settings) -> FieldMapping:
    """The folders fill what an event lacks, where `set` does not."""
    if not (columns := folder_columns(path)):
        return mapping
    fill = {
        FOLDER_LABEL if ours == "label" else ours: columns[plain(theirs)]
        for ours, theirs in wanted(mapping, settings).items()
        if plain(theirs) in columns
    }
    if "time" not in fill or plain(mapping.theirs("time")[0]) in _DATE_PARTS:
        fill |= _date(columns)
    return replace(mapping, fill=fill | mapping.fill)
