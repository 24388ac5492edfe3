"""What is stored goes by the names of structs' fields, so stored.txt pins them: a rename would lose data in silence.

Run this file as a module to print that list anew.
"""

from pathlib import Path
from unittest.mock import patch

from msgspec import inspect

from aucsketch.pairs import Pairs
from aucwatch.commit.checkpoint import Summary
from aucwatch.commit.rereads import Remembered
from aucwatch.config.model import Settings
from aucwatch.history.history import History
from aucwatch.history.table import PartRecord
from aucwatch.monitor.changes import ChangeTracker
from aucwatch.monitor.commands import Command
from aucwatch.monitor.engine import Engine
from aucwatch.monitor.signals.references.shared import SharedReferences
from aucwatch.sources.files.positions import FilePosition
from aucwatch.sources.kafka.partitions import PartitionPosition
from aucwatch.sources.objects.reader import ObjectPosition
from aucwatch.sources.sql.positions import SqlBlock, SqlPosition
from aucwatch.sources.unreadable import Trouble

POSITIONS = [Remembered, FilePosition, PartitionPosition, ObjectPosition, SqlBlock, SqlPosition, Trouble]
RECORDS = inspect.StructType, inspect.DataclassType, inspect.NamedTupleType


def stored_types():
    with patch.object(ChangeTracker, "__init__", autospec=True, side_effect=ChangeTracker.__init__) as made:
        Engine(History(Settings()))
    states = [call.args[2] for call in made.call_args_list]
    return [Summary, Command, PartRecord, Pairs, SharedReferences, *POSITIONS, *states]


def stored_records():
    """By name: each field as it is stored, with a ? after it if it has a default."""
    found, left = {}, list(inspect.multi_type_info(stored_types()))
    while left:
        kind = left.pop()
        if not isinstance(kind, RECORDS):
            left += [getattr(kind, name) for name in ("item_type", "key_type", "value_type") if hasattr(kind, name)]
            left += [*getattr(kind, "types", ()), *getattr(kind, "item_types", ())]
        elif kind.cls not in found:
            by_place = isinstance(kind, inspect.NamedTupleType) or getattr(kind, "array_like", False)
            fields = [
                f"{place}:" * by_place + field.encode_name + "?" * (not field.required)
                for place, field in enumerate(kind.fields)
            ]
            found[kind.cls] = fields if (tag := getattr(kind, "tag", None)) is None else [f"tag={tag}", *fields]
            left += [field.type for field in kind.fields]
    package = {cls: cls.__module__.partition(".")[0] for cls in found}
    named = {f"{package[cls]}.{cls.__name__}": fields for cls, fields in found.items()}
    assert len(named) == len(found), "two stored structs share a name"
    return named


def pinned():
    lines = Path(__file__).with_name("stored.txt").read_text().splitlines()
    return {name: fields for name, *fields in map(str.split, lines)}


def test_no_stored_field_is_lost_or_loses_its_default():
    found = stored_records()
    lost = [
        (name, field)
        for name, fields in pinned().items()
        for field in fields
        if not {field, f"{field}?"} & set(found.get(name, ()))
    ]
    assert lost == []


def test_a_new_field_has_a_default():
    before = pinned()
    required = [
        (name, field)
        for name, fields in stored_records().items()
        for field in fields
        if name in before and field not in before[name] and not field.endswith("?")
    ]
    assert required == []


def test_every_stored_field_is_pinned():
    assert stored_records() == pinned()


if __name__ == "__main__":
    for name, fields in sorted(stored_records().items()):
        print(name, *fields)
