"""Columns that stand in a file's path, as Hive and Spark write them: `version=2/day=2026-03-02/part-0.parquet`."""

from collections.abc import Iterable
from datetime import datetime
from urllib.parse import unquote

from msgspec.structs import replace

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.config.spelling import plain, spelling
from aucwatch.decode.fields import CLASS_NAMES, FOLDER_LABEL, FOLDER_TIME, TIMESTAMP, wanted
from aucwatch.decode.numbers import finite
from aucwatch.decode.validate.times import parse_time
from aucwatch.events import outcomes

_NULL = "__HIVE_DEFAULT_PARTITION__"
_DATE_PARTS = ("year", "month", "day", "hour")


def folder_columns(path: str, beside: Iterable[str] = ()) -> dict[str, str]:
    """For `send`, which does not know the daemon's settings: those that `beside` does not have."""
    taken = set(map(plain, beside))
    return {name: value for name, value in _columns(path).items() if name not in taken and _fits(name, value)}


def _columns(path: str) -> dict[str, str]:
    """By their plain names. Of two folders with one name, the inner counts."""
    if "=" not in path:
        return {}
    parts = (folder.partition("=") for folder in path.split("/")[:-1])
    columns = {plain(unquote(name)): unquote(value) for name, mark, value in parts if name and mark}
    columns = {name: value for name, value in columns.items() if value not in ("", _NULL)}
    return {"date": date} | columns if (date := _date(columns)) else columns


def _date(columns: dict[str, str]) -> str | None:
    """Where the folders spell one: `year=2026/month=3/day=2`, and perhaps `hour=14`."""
    try:
        year, month, day, hour = (int(({"hour": "0"} | columns)[part]) for part in _DATE_PARTS)
        return datetime(year, month, day, hour).isoformat() if year >= 1970 else None
    except (KeyError, ValueError, OverflowError):
        return None


def _fits(ours: str, value: str, time_format: str | None = None, settings: Settings | None = None) -> bool:
    """A folder such as `id=42`, `label=churn` or `weight=balanced` names a run, and says nothing of its events."""
    if ours == "label" and settings:
        return any(spelling(value) in outcomes(model) for model in settings.every_model)
    try:
        if ours == "time":
            parse_time(value, time_format)
        elif ours in ("score", "weight"):
            finite(value, ours)
    except ValueError:
        return False
    return ours != "id"


def with_folders(mapping: FieldMapping, path: str, settings: Settings) -> FieldMapping:
    """The folders fill what an event lacks, where `set` does not."""
    if not (columns := _columns(path)):
        return mapping
    fill = {
        FOLDER_LABEL if ours == "label" else ours: value
        for ours, theirs in wanted(mapping, settings).items()
        if (value := columns.get(plain(theirs)))
        and ours not in (TIMESTAMP, *CLASS_NAMES)
        and (ours in mapping.fields or _fits(ours, value, mapping.time_format, settings))
    }
    if (date := _date(columns)) and "time" not in mapping.fill:
        if plain(mapping.theirs("time")[0]) in _DATE_PARTS:
            fill["time"] = date
        elif "time" not in fill:
            fill |= {"time": date, FOLDER_TIME: ""}
    return replace(mapping, fill=fill | mapping.fill)
