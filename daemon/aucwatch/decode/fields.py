"""Which of a source's keys or columns hold our fields, and what to say when they are missing."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from aucwatch.config.model import OPTIONAL_FIELDS, FieldMapping, Settings
from aucwatch.config.spelling import plain
from aucwatch.config.values import parse_time_format, parse_timezone
from aucwatch.decode.raw import Unreadable, listed, shown
from aucwatch.errors import ConfigError

CORE = ("score", "label", "id")
OWN = (*CORE, "model", "version", "time", "weight")

SERVED = "served="
"""A column that flags the rows of a model server's reply. No segment or feature can have `=` in its name."""
FOLDER_LABEL = "label=folder"
"""In `fill`: a label from a folder's name, which unlike one from `set` also goes to events with a score."""
FOLDER_TIME = "time=folder"
"""In `fill`: its time is the folders' date, which nobody asked for. It serves only where events have no arrival."""
TIMESTAMP = "time=timestamp"
"""A field `timestamp`. It stands in for a missing `time` where it reads as one, and never rejects an event."""
NAMES_KEYS = ("all_classes", "labels", "classes", "class_names", "displayNames")
"""Keys that may name the classes of a list of scores beside them."""
CLASS_NAMES = tuple(f"classes={key}" for key in NAMES_KEYS)
NAMING = "fields."
"""Query parameters that start so name a field, as `fields` does: `fields.id=customer&fields.id.1=month`."""
NEEDS_TIMES = f"{NAMING}timed"
"""A query parameter of `send`: events that lack the mapped time, and have another, are rejected rather than dated."""

TIME_NAME = re.compile(r"(?i:time|date|day|when|created|(?:^|[_. ])(?:at|on|ts|dt)$)|[a-z](?:At|On)$")
_TELLTALE = {
    "score": re.compile(r"score|prob|pred|logit"),
    "label": re.compile(r"label|target|outcome|truth|actual|^y(_true)?$"),
}
_POSITION = re.compile(r"\.\d+$")


class UserFields(NamedTuple):
    """What any model reads beside an event's own fields."""

    segments: tuple[str, ...] = ()
    """With the tags and the group, which are read alike."""
    features: tuple[str, ...] = ()
    numeric: frozenset[str] = frozenset()
    """Those whose numbers no model needs as they were spelled."""
    binned: frozenset[str] = frozenset()
    """The segments that some model cuts into bins."""


_latest: tuple[Settings | None, UserFields] = (None, UserFields())


def user_fields(settings: Settings) -> UserFields:
    """Remembered, since every request asks and settings cannot be hashed."""
    global _latest
    known, found = _latest
    if known is None or known.defaults is not settings.defaults or known.models is not settings.models:
        models = settings.every_model
        segments = tuple(dict.fromkeys(name for model in models for name in model.kept_fields))
        features = tuple(dict.fromkeys(each.name for model in models for each in model.features))
        as_text = {each.name for model in models for each in model.features if each.kind == "category"}
        as_text.update(*(set(model.kept_fields) - {bins.field for bins in model.bins} for model in models))
        binned = frozenset(bins.field for model in models for bins in model.bins)
        found = UserFields(segments, features, frozenset({*segments, *features} - as_text), binned)
        _latest = settings, found
    return found


def segment_fields(settings: Settings) -> tuple[str, ...]:
    return user_fields(settings).segments


def is_own(name: str, settings: Settings) -> bool:
    """Whether `replace`, `predicted` or `label_time` has its usual meaning, which a segment of that name takes away."""
    return name not in segment_fields(settings)


def part_name(ours: str, place: int) -> str:
    """The column for one part of an id or a score."""
    return f"{ours}={place}" if place else ours


def wanted(mapping: FieldMapping, settings: Settings) -> dict[str, str]:
    """Our name and theirs, for each field that is read."""
    return wanted_of(mapping, user_fields(settings))


def wanted_of(mapping: FieldMapping, users: UserFields) -> dict[str, str]:
    return _wanted(tuple(mapping.fields.items()), tuple(mapping.further.items()), users)


@lru_cache(maxsize=64)
def _wanted(
    named: tuple[tuple[str, str], ...], further: tuple[tuple[str, tuple[str, ...]], ...], users: UserFields
) -> dict[str, str]:
    mapping = FieldMapping(dict(named), further=dict(further))
    names = [*OWN, *users.segments, *users.features, *(name for name in OPTIONAL_FIELDS if name in mapping.fields)]
    # A column called `predicted` or `label_time` changes nothing until it is named, since either may mean much else.
    # A column that is read as something else, under any spelling that matches it, is not also `replace`.
    if all(plain(theirs.partition(".")[0]) != "replace" for ours in names for theirs in mapping.theirs(ours)):
        names.append("replace")
    fields = {part_name(ours, place): theirs for ours in names for place, theirs in enumerate(mapping.theirs(ours))}
    return fields | _guessed(mapping, {plain(_POSITION.sub("", theirs)) for theirs in fields.values()})


def _guessed(mapping: FieldMapping, taken: set[str]) -> dict[str, str]:
    """The fields that are read though nobody named them, unless they are read as something else."""
    guessed = {} if "time" in mapping.fields else {TIMESTAMP: "timestamp"}
    score = _POSITION.sub("", mapping.theirs("score")[0])
    if "score" not in mapping.further and not score.endswith("*"):
        parent = "".join(score.rpartition(".")[:2])
        guessed |= {ours: parent + key for ours, key in zip(CLASS_NAMES, NAMES_KEYS, strict=True)}
    return {ours: theirs for ours, theirs in guessed.items() if plain(theirs) not in taken}


def naming_parameters(fields: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Names of fields as query parameters, which `with_named_fields` reads back."""
    return {
        f"{NAMING}{ours}{f'.{place}' if place else ''}": name
        for ours, names in fields.items()
        for place, name in enumerate(names)
    }


def with_named_fields(mapping: FieldMapping) -> FieldMapping:
    """A query's parameters all arrive in `fill`."""
    if not mapping.fill or not any(name.startswith(NAMING) for name in mapping.fill):
        return mapping
    fill, named = dict(mapping.fill), {}
    for ours in ("id", "score", "label", "time", "version", *OPTIONAL_FIELDS):
        further = [f"{NAMING}{ours}.{place}" for place in range(1, len(fill))] if ours in ("id", "score") else []
        named[ours] = [fill.pop(key) for key in (NAMING + ours, *further) if fill.get(key)]
    try:
        pattern, zone = fill.pop(f"{NAMING}time_format", ""), fill.pop(f"{NAMING}timezone", "")
        pattern, zone = pattern and parse_time_format(pattern), zone and parse_timezone(zone)
    except ConfigError as error:
        raise Unreadable(str(error)) from None
    mapping = replace(
        mapping.naming(named), fill=fill, time_format=pattern or mapping.time_format, timezone=zone or mapping.timezone
    )
    if (named["score"] or named["label"]) and plain(label := mapping.theirs("label")[0]) in map(
        plain, mapping.theirs("score")
    ):
        raise Unreadable(f"the score and the label are both {shown(label)}, which would rank perfectly")
    return mapping


def enough(present: Collection[str], fill: Collection[str]) -> bool:
    """Whether these fields make a pair, a prediction or a label."""
    score = "score" in present or "score" in fill
    label = "label" in present or FOLDER_LABEL in fill or ("label" in fill and not score)
    return score + label + ("id" in present or "id" in fill) >= 2


def lacking(present: Collection[str], mapping: FieldMapping, kind: str, names: Iterable[object]) -> str:
    """Say what is missing, which keys or columns there are instead, and how to map them."""
    missing = [name for name in ("score", "label") if name not in present]
    if len(missing) == 2 and "label" in mapping.fill:  # Each row is a label, if only it had an id.
        missing = ["score", "id"]
    theirs = [f"{name} ({mapping.fields[name]!r})" if name in mapping.fields else name for name in missing]
    what = " or ".join(theirs if len(missing) == 2 else [*theirs, "id"])
    example = ", ".join(f"{name}: NAME" for name in missing)
    flags = " and ".join(f"--{name}" for name in missing)
    found = listed(names)
    has = f"its {kind}s are {found}" if found else f"it has no {kind}s"
    # A list of chargebacks or clicks has ids, and nothing to call a label.
    flags += ". If every row is a positive, use --set label=1" * ("id" in present and len(missing) == 2)
    if "id" not in present and (len(missing) == 1 or "id" in missing):
        flags += ". To join files, name the id with --id: once for each name, if they call it differently"
    return f"no {what} {kind}; {has}. Name yours with `fields: {{{example}}}` in the config, or with {flags}"


def locate(header: Sequence[str], fields: Mapping[str, str]) -> dict[str, int]:
    """The position of each field that a table has."""
    plains = list(map(plain, header))
    places = {}
    for ours, theirs in fields.items():
        sought = plain(theirs)
        alike = [place for place, name in enumerate(plains) if name == sought]
        alike = [place for place in alike if header[place] == theirs] or alike
        if len(alike) > 1 and ours in (TIMESTAMP, *CLASS_NAMES):
            continue
        if len(alike) > 1:
            numbers = listed(place + 1 for place in alike)
            raise Unreadable(f"columns {numbers} are all named {theirs!r}; rename all but the one that is the {ours}")
        if alike:
            places[ours] = alike[0]
    return places


def locate_paths(header: Sequence[str], fields: Mapping[str, str]) -> tuple[dict[str, int], dict[str, str]]:
    """`locate`, and for the fields that lie within a column's cells, the path that leads on from there."""
    return _locate_paths(tuple(header), tuple(fields.items()))


@lru_cache(maxsize=8)  # The files of a folder mostly have one header.
def _locate_paths(
    header: tuple[str, ...], fields: tuple[tuple[str, str], ...]
) -> tuple[dict[str, int], dict[str, str]]:
    places, paths = locate(header, dict(fields)), {}
    for ours, theirs in fields:
        top, _, rest = theirs.partition(".")
        if rest and ours not in places and (found := locate(header, {ours: top})):
            places[ours], paths[ours] = found[ours], rest
    return places, paths


def miscased(keys: Collection[str], fields: Mapping[str, str]) -> list[str]:
    """Notices for JSON keys that would have been read, had they been a table's columns."""
    unread = {plain(key): key for key in keys if key not in fields.values()}
    return [
        f"the key {key!r} is not read, since JSON keys must match exactly; "
        f"if it is the {ours}, say so with `fields: {{{ours}: {key}}}` in the config"
        for ours, theirs in (fields.items() if unread else ())
        if "=" not in ours and theirs not in keys and (key := unread.get(plain(theirs)))
    ]


def overlooked(header: Sequence[str], present: Collection[str], mapping: FieldMapping) -> list[str]:
    """Notices for a table that is read as scores alone or labels alone, though it seems to hold both."""
    used = {plain(mapping.fields.get(name, name)) for name in present}
    return [
        f"there is no {field} column; if {listed(alike)} holds the {field}, "
        f"say so with `fields: {{{field}: NAME}}` in the config, or with --{field}"
        for field, telltale in _TELLTALE.items()
        if field not in present and field not in mapping.fields and not mapping.fill.keys() & {"label", FOLDER_LABEL}
        if (alike := [name for name in header if plain(name) not in used and telltale.search(plain(name))])
    ]
