"""Which of a source's keys or columns hold our fields, and what to say when they are missing."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from aucwatch.config.model import FieldMapping, Settings
from aucwatch.decode.raw import Unreadable, listed

CORE = ("score", "label", "id")
OWN = (*CORE, "model", "version", "time", "weight")

_GAPS = re.compile(r"[\s_-]+")
_TELLTALE = {
    "score": re.compile(r"score|prob|pred|logit"),
    "label": re.compile(r"label|target|outcome|truth|actual|^y(_true)?$"),
}
_latest: tuple[Settings | None, tuple[str, ...]] = (None, ())


def segment_fields(settings: Settings) -> tuple[str, ...]:
    """The segment fields of all models. Remembered, since every request asks and settings cannot be hashed."""
    global _latest
    known, names = _latest
    if known is not settings:
        names = tuple(dict.fromkeys(name for model in settings.every_model for name in model.segments))
        _latest = settings, names
    return names


def wanted(mapping: FieldMapping, settings: Settings) -> dict[str, str]:
    """Our name and theirs, for each field that is read."""
    return {name: mapping.fields.get(name, name) for name in (*OWN, *segment_fields(settings))}


def dig(value: Any, path: str) -> Any:
    """Follow a dotted path into objects and lists. A key that itself holds the dots comes first."""
    while True:
        if isinstance(value, dict) and path in value:
            return value[path]
        step, dot, path = path.partition(".")
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and len(step) < 10 and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
        if not dot:
            return value


def enough(present: Collection[str], fill: Mapping[str, str]) -> bool:
    """Whether these fields make a pair, a prediction or a label."""
    score = "score" in present or "score" in fill
    label = "label" in present or ("label" in fill and not score)
    return score + label + ("id" in present or "id" in fill) >= 2


def lacking(present: Collection[str], mapping: FieldMapping, kind: str, names: Iterable[object]) -> str:
    """Say what is missing, which keys or columns there are instead, and how to map them."""
    missing = [name for name in ("score", "label") if name not in present]
    theirs = [f"{name} ({mapping.fields[name]!r})" if name in mapping.fields else name for name in missing]
    what = " or ".join(theirs if len(missing) == 2 else [*theirs, "id"])
    example = ", ".join(f"{name}: NAME" for name in missing)
    flags = " and ".join(f"--{name}" for name in missing)
    found = listed(names)
    has = f"its {kind}s are {found}" if found else f"it has no {kind}s"
    return f"no {what} {kind}; {has}. Name yours with `fields: {{{example}}}` in the config, or with {flags} in replay"


def plain(column: str) -> str:
    """The form in which column names are compared: ` Model Version` is `model_version`."""
    return _GAPS.sub("_", column.lstrip("\ufeff").strip().casefold())


def locate(header: Sequence[str], fields: Mapping[str, str]) -> dict[str, int]:
    """The position of each field that a table has."""
    plains = list(map(plain, header))
    places = {}
    for ours, theirs in fields.items():
        sought = plain(theirs)
        alike = [place for place, name in enumerate(plains) if name == sought]
        alike = [place for place in alike if header[place] == theirs] or alike
        if len(alike) > 1:
            numbers = listed(place + 1 for place in alike)
            raise Unreadable(f"columns {numbers} are all named {theirs!r}; rename all but the one that is the {ours}")
        if alike:
            places[ours] = alike[0]
    return places


def miscased(keys: Collection[str], fields: Mapping[str, str]) -> list[str]:
    """Notices for JSON keys that would have been read, had they been a table's columns."""
    unread = {plain(key): key for key in keys if key not in fields.values()}
    return [
        f"the key {key!r} is not read, since JSON keys must match exactly; "
        f"if it is the {ours}, say so with `fields: {{{ours}: {key}}}` in the config"
        for ours, theirs in (fields.items() if unread else ())
        if theirs not in keys and (key := unread.get(plain(theirs)))
    ]


def overlooked(header: Sequence[str], present: Collection[str], mapping: FieldMapping) -> list[str]:
    """Notices for a table that is read as scores alone or labels alone, though it seems to hold both."""
    used = {plain(mapping.fields.get(name, name)) for name in present}
    return [
        f"there is no {field} column; if {listed(alike)} holds the {field}, "
        f"say so with `fields: {{{field}: NAME}}` in the config, or with --{field} in replay"
        for field, telltale in _TELLTALE.items()
        if field not in present and field not in mapping.fields and "label" not in mapping.fill
        if (alike := [name for name in header if plain(name) not in used and telltale.search(plain(name))])
    ]
