"""Keys, and the kinds of value that they take. A kind says how it is read, and what the JSON Schema tells an editor."""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from aucwatch.config import values
from aucwatch.config.document import Node, read_value, suggest
from aucwatch.errors import ConfigError

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)
Schema = dict[str, Any]

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Kind:
    read: Callable[[Node], Any]
    schema: Schema
    keys: Mapping[str, "Key"] = field(default_factory=dict)
    """Those of a section."""
    struct: type[msgspec.Struct] | None = None
    """What a section's keys fill."""
    meaning: Callable[[Any], Hashable] | None = None
    """In a list that takes no repeats, what makes two items the same."""


@dataclass(frozen=True)
class Key:
    kind: Kind
    default: str | None
    """As it would be written in a config. None: the key has no default of its own."""
    help: str
    name: str | None = None
    """In a config, where that is not the name of its field."""

    @cached_property
    def _value(self) -> Any:
        if self.kind.struct:
            return self.kind.struct()
        if self.default is None:
            raise TypeError(f"a setting with no default was left out. {self.help}")
        return self.kind.read(read_value(self.default))

    def __call__(self) -> Any:
        return self._value


def key(kind: Kind, default: str | None, help: str, name: str | None = None) -> Any:
    """Declares a struct's field to be a key of the config. The key is the field's default factory."""
    return msgspec.field(default_factory=Key(kind, default, help, name))


@cache
def _declared(struct: type[msgspec.Struct]) -> list[tuple[str, str, Key]]:
    """Each key's attribute and name, and the key."""
    fields = ((each.name, each.default_factory) for each in msgspec.structs.fields(struct))
    return [(name, found.name or name, found) for name, found in fields if isinstance(found, Key)]


def keys_of(struct: type[msgspec.Struct], prefix: str = "") -> dict[str, Key]:
    """The keys that a struct declares directly under a prefix."""
    return _under({name: found for _, name, found in _declared(struct)}, prefix)


def _under(entries: Mapping[str, T], prefix: str) -> dict[str, T]:
    inner = {name.removeprefix(prefix): entry for name, entry in entries.items() if name.startswith(prefix)}
    return {name: entry for name, entry in inner.items() if "." not in name}


class Stated(NamedTuple):
    value: Any
    node: Node


Section = dict[str, Stated]
"""What a section states. The keys of sections within it are dotted, so that `|` inherits key by key."""


def plain(section: Section, prefix: str = "") -> dict[str, Any]:
    """The values that stand directly under a prefix."""
    return {name: stated.value for name, stated in _under(section, prefix).items()}


def filled(struct: type[S], stated: Section, prefix: str = "", **given: Any) -> S:
    """A struct with the keys that are stated, and the fields that are given over them."""
    found = {}
    for attribute, name, declared in _declared(struct):
        if declared.kind.struct:
            found[attribute] = filled(declared.kind.struct, stated, f"{prefix}{name}.")
        elif prefix + name in stated:
            found[attribute] = stated[prefix + name].value
    return struct(**found | given)


def parsed(node: Node, parse: Callable[[str], T]) -> T:
    text = node.text()
    try:
        return parse(text)
    except ConfigError as error:
        raise node.error(str(error)) from None


def scalar(parse: Callable[[str], Any], *types: str, **schema: Any) -> Kind:
    return Kind(lambda node: parsed(node, parse), {"type": list(types), **schema})


def above_zero(kind: Kind) -> Kind:
    def read(node: Node) -> Any:
        if (value := kind.read(node)) <= 0:
            raise node.error("must be above zero")
        return value

    return Kind(read, kind.schema | {"exclusiveMinimum": 0})


def fraction(most: float) -> Kind:
    def parse(text: str) -> float:
        if not 0 < (value := values.parse_number(text)) <= most:
            raise ConfigError(f"must be above 0 and at most {most:g}, not {value:g}")
        return value

    return scalar(parse, "number", exclusiveMinimum=0, maximum=most)


def choice(*words: str) -> Kind:
    def parse(text: str) -> str:
        if text.lower() not in words:
            raise ConfigError(f"cannot be {values.shown(text)}; {suggest(text, words)}")
        return text.lower()

    return scalar(parse, "string", enum=list(words))


def optional(kind: Kind) -> Kind:
    return Kind(lambda node: None if node.null else kind.read(node), {"anyOf": [kind.schema, {"type": "null"}]})


def is_auto(node: Node) -> bool:
    return isinstance(node.content, str) and node.content.lower() == "auto"


def or_auto(kind: Kind, auto: Any = None) -> Kind:
    return Kind(lambda node: auto if is_auto(node) else kind.read(node), {"anyOf": [{"const": "auto"}, kind.schema]})


def then(kind: Kind, convert: Callable[[Any], Any]) -> Kind:
    return Kind(lambda node: convert(kind.read(node)), kind.schema)


def distinct(kind: Kind, name: Callable[[Any], str], meaning: Callable[[Any], Hashable]) -> Kind:
    """A list with no repeats. Flags may repeat themselves."""

    def read(node: Node) -> tuple[Any, ...]:
        seen: dict[Hashable, Any] = {}
        for place, value in enumerate(kind.read(node)):
            if meaning(value) in seen and node.file:
                item = node.items()[place] if isinstance(node.content, list) else node
                repeat, first = values.shown(name(value)), values.shown(name(seen[meaning(value)]))
                raise item.error(f"{repeat} repeats {first}; keep one")
            seen[meaning(value)] = value
        return tuple(seen.values())

    return Kind(read, kind.schema, meaning=meaning)


def several(kind: Kind, least: int = 0, most: int | None = None) -> Kind:
    """A list, or one item alone."""

    def read(node: Node) -> tuple[Any, ...]:
        if len(items := node.items()) < least:
            raise node.error(f"needs at least {least} {'item' if least == 1 else 'items'}; add to it, or remove it")
        if most and len(items) > most:
            raise node.error(f"has {len(items):,} items; the most is {most}")
        return tuple(map(kind.read, items))

    listed = {"type": "array", "items": kind.schema, "minItems": least} | ({"maxItems": most} if most else {})
    if least > 1:
        return Kind(read, listed)
    return Kind(read, {"anyOf": [listed, kind.schema, *([] if least else [{"type": "null"}])]})


def named(kind: Kind) -> Kind:
    """A mapping whose keys are the user's own."""
    return Kind(
        lambda node: {name: kind.read(value) for name, value in node.entries().items()},
        {"type": ["object", "null"], "additionalProperties": kind.schema},
    )


def section(keys: Mapping[str, Key], required: tuple[str, ...] = ()) -> Kind:
    def read(node: Node) -> Section:
        stated: Section = {}
        for name, entry in node.entries().items():
            if name not in keys:
                raise _unknown(node, name, entry, keys)
            value = keys[name].kind.read(entry)
            if keys[name].kind.keys:
                stated |= {f"{name}.{inner}": setting for inner, setting in value.items()}
            else:
                stated[name] = Stated(value, entry)
        if missing := [name for name in required if name not in stated]:
            raise node.error(f"lacks the key {missing[0]}; add it")
        return stated

    properties = {name: {"description": key.help, **key.kind.schema} for name, key in keys.items()}
    schema = {"type": ["object", "null"], "properties": properties, "additionalProperties": False}
    return Kind(read, schema | ({"type": "object", "required": list(required)} if required else {}), keys)


def section_of(struct: type[msgspec.Struct]) -> Kind:
    return replace(section(keys_of(struct)), struct=struct)


def dotted(keys: Mapping[str, Key]) -> Iterator[tuple[str, Key]]:
    """Every key that takes a value, however deep."""
    for name, key in keys.items():
        if key.kind.keys:
            yield from ((f"{name}.{inner}", leaf) for inner, leaf in dotted(key.kind.keys))
        else:
            yield name, key


def _unknown(parent: Node, name: str, entry: Node, keys: Mapping[str, Key]) -> ConfigError:
    if ":" in name or "=" in name:
        # The value has run into the key, and may be a secret.
        return Node(entry.file, entry.line, "", key=parent.key).error(
            "write 'key: value', with a space after the colon"
        )
    for path, _ in dotted(keys):
        above, found, _ = f".{path}.".partition(f".{name}.")
        if found:
            return entry.error(f"unknown key here; nest it as {(above + found).strip('.').replace('.', ': ')}")
    return entry.error(f"unknown key; {suggest(name, keys)}")


def _flag(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise ConfigError(f"cannot be {values.shown(text)}; write true or false")
    return _TRUTH[text.lower()]


def path_text(node: Node) -> str:
    try:
        os.fsencode(text := node.text())
    except UnicodeEncodeError:
        raise node.error("this locale cannot spell the path; set PYTHONUTF8=1, or use a UTF-8 locale") from None
    if "\0" in text:
        raise node.error("a path cannot hold a zero byte; remove it")
    return os.path.expanduser(text)  # noqa: PTH111 (Path's raises on `~nobody`)


def _path(node: Node) -> Path:
    # Links are not resolved: those of a mounted ConfigMap or Secret lead somewhere new after each update.
    return node.folder / path_text(node)


TEXT = scalar(str, "string", "number", "boolean")
FLAG = scalar(_flag, "boolean")
NUMBER = scalar(values.parse_number, "number")
POSITIVE = above_zero(NUMBER)
COUNT = above_zero(scalar(values.parse_count, "integer", "string"))
SIZE = scalar(values.parse_size, "integer", "string")
DURATION = scalar(values.parse_duration, "string", "integer", maximum=0)
SOME_TIME = above_zero(DURATION)
SPAN = scalar(values.parse_span, "integer", "string", exclusiveMinimum=0)
PATH = Kind(_path, {"type": "string"})
