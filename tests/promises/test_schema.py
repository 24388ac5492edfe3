"""The declared format matches the structs in memory, and does not depend on their names."""

import dataclasses
import importlib
import pkgutil
from functools import cache

import msgspec
import pytest
from aucwatch.history.entries import Label, MatchedLabel, Prediction
from aucwatch.records import RECORDS

import aucsketch
import aucwatch
from aucwatch import codec


@cache
def record_classes():
    found = {}
    for package in aucsketch, aucwatch:
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith(("__main__", ".river")):
                for name, value in vars(importlib.import_module(module.name)).items():
                    if name in RECORDS and getattr(value, "__module__", None) == module.name:
                        assert found.setdefault(name, value) is value, f"two classes are named {name}"
    return found


def attributes(record):
    return getattr(record, "__struct_fields__", None) or tuple(field.name for field in dataclasses.fields(record))


def test_every_field_of_a_stored_struct_is_declared():
    declared = {name: set(codec.stored_fields(record).values()) for name, record in record_classes().items()}
    assert declared.keys() == RECORDS.keys()
    assert declared == {name: set(attributes(record)) for name, record in record_classes().items()}


@pytest.mark.parametrize(("tag", "entry"), [(0, Prediction), (1, Label), (2, MatchedLabel)])
def test_the_entries_of_the_join_are_arrays_in_the_declared_order(tag, entry):
    assert (entry.__struct_config__.tag, attributes(entry)) == (tag, tuple(codec.stored_fields(entry).values()))


def test_an_attribute_can_be_renamed_without_changing_a_byte(monkeypatch):
    monkeypatch.setitem(RECORDS, "Before", "teacher")
    monkeypatch.setitem(RECORDS, "After", "teacher=version added")
    before = msgspec.defstruct("Before", [("teacher", str)])
    after = msgspec.defstruct("After", [("version", str), ("added", int, 3)])
    assert codec.decode(codec.encode([before("7")], list[before]), list[after]) == [after("7", 3)]
