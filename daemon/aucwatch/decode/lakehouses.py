"""Delta, Iceberg and Hudi tables keep replaced files beside the live ones, so their files are not read one by one."""

# Paths stay plain text here: making a Path of each would cost more than the system calls.
# ruff: noqa: PTH100, PTH112, PTH113, PTH120, PTH207

import glob
import os
import re
import time
from collections.abc import Iterable
from functools import lru_cache

from aucwatch.decode.raw import Unreadable

_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}
_LOG_KEY = re.compile(r"(^|.*?/)(?:(_delta_log|\.hoodie)/|metadata/[^/]*\.metadata\.json$)")


def refuse_table_file(path: str) -> None:
    """Raises `Unreadable` for a file on disk that lies within such a table."""
    if os.path.isfile(path):
        _refuse_folder(os.path.dirname(os.path.abspath(path)), int(time.monotonic()))


@lru_cache(maxsize=1)
def _refuse_folder(folder: str, _second: int) -> None:
    """A folder that passes is not looked at again within the second, however many files it has."""
    below = ""
    while folder != below:
        for log, kind in _LOGS.items():
            if os.path.isdir(f"{folder}/{log}"):
                raise _refusal(kind, folder)
        if below.endswith("/data") and glob.glob(f"{glob.escape(folder)}/metadata/*.metadata.json"):
            raise _refusal("Iceberg", folder)
        below, folder = folder, os.path.dirname(folder)


class TableKeys:
    """The same for a bucket, whose keys come page by page, and a table's log perhaps after its files."""

    def __init__(self) -> None:
        self._tables: dict[str, str] = {}
        self._folders: set[str] = set()

    def refuse(self, listed: Iterable[str], read: Iterable[str]) -> None:
        self._tables |= {found[1]: _LOGS.get(found[2], "Iceberg") for found in map(_LOG_KEY.match, listed) if found}
        self._folders |= {"".join(key.rpartition("/")[:2]) for key in read}
        for table, kind in self._tables.items():
            if any(folder.startswith(table + "data/" * (kind == "Iceberg")) for folder in self._folders):
                raise _refusal(kind, table.rstrip("/") or "/")


def _refusal(kind: str, folder: str) -> Unreadable:
    return Unreadable(
        f"{folder!r} is a table in {kind} format, whose files also hold rows that were replaced or deleted. Export "
        f"the table to Parquet in another folder, or read it with a {kind} library and give that to aucwatch.replay()"
    )
