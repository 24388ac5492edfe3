"""A YAML file as a tree of texts that know where they stand.

YAML's own typing is never applied, since it turns `NO` into false, `1.10` into 1.1 and `12:30` into 750. What a text
means is decided by the key that it belongs to.
"""

import difflib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from aucwatch.config.values import MIB, shown
from aucwatch.errors import ConfigError

MAX_BYTES = 4 * MIB
MAX_VALUES = 500_000
"""With every alias written out."""
MAX_DEPTH = 20

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_QUOTE = "put a value in quotes if it starts with one of * & ! % @ [ { or holds ': '"


@dataclass(frozen=True, slots=True)
class Node:
    file: Path | None
    """None for a flag, whose `key` is the flag's name."""
    line: int
    content: "str | list[Node] | dict[str, Node]"
    null: bool = False
    size: int = 1
    key: str = ""

    @property
    def folder(self) -> Path:
        """Where a relative path starts."""
        return self.file.absolute().parent if self.file else Path()

    def error(self, message: str) -> ConfigError:
        if self.file is None:
            return ConfigError(f"{self.key}{'' if message.startswith('takes ') else ':'} {message}")
        return ConfigError(f"{self.file}:{self.line}: {self.key + ': ' if self.key else ''}{message}")

    def text(self) -> str:
        if not isinstance(self.content, str):
            raise self.error(f"takes a single value, not a {'list' if isinstance(self.content, list) else 'mapping'}")
        if not self.content.strip() or self.null:
            raise self.error("has no value; give one, or remove it")
        if "\0" in self.content:
            raise self.error("holds a NUL character; remove it")
        return self.content

    def items(self) -> list["Node"]:
        """A list's items. A lone value stands for a list of one."""
        if isinstance(self.content, dict):
            raise self.error("takes a list; write [a, b], or start each item with '- '")
        if isinstance(self.content, str):
            return [] if self.null else [self]
        if self.file is None:
            return self.content
        return [replace(item, key=f"{self.key}[{index}]") for index, item in enumerate(self.content)]

    def entries(self) -> dict[str, "Node"]:
        if self.null:
            return {}
        if not isinstance(self.content, dict):
            raise self.error("expected 'key: value' entries here, with a plain space after each colon")
        if self.file is None:
            return self.content
        prefix = f"{self.key}." if self.key else ""
        return {name: replace(value, key=prefix + _tidy(name)) for name, value in self.content.items()}


def suggest(word: str, known: Collection[str]) -> str:
    """The fix for a word that is not among those known."""
    close = difflib.get_close_matches(word[:100].lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(known)}"


def read_document(path: Path) -> Node:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot read the config: {error.strerror}; check the path") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path}: a config may take at most {MAX_BYTES // MIB} MiB; is this the right file?")
    # PyYAML's own messages quote the line, which may hold a secret.
    try:
        return _Builder(path, yaml.parse(data, _LOADER)).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, data, error) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise ConfigError(f"{path}:{line}: not readable as text ({error.reason}); save the file as UTF-8") from None


def read_value(text: str) -> Node:
    """A value as it would stand in a config."""
    return _Builder(None, yaml.parse(text, _LOADER)).document()


def _tidy(name: str) -> str:
    return name if name.isprintable() and 0 < len(name) <= 60 else shown(name)


def _syntax_error(path: Path, data: bytes, error: yaml.MarkedYAMLError) -> ConfigError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if re.match(rb"[ -]*\t", b"".join(data.splitlines()[line - 1 : line])):
        return ConfigError(f"{path}:{line}: YAML does not allow a tab here; indent with spaces")
    if b":\xc2\xa0" in data:
        line = data.count(b"\n", 0, data.index(b":\xc2\xa0")) + 1
        return ConfigError(f"{path}:{line}: a no-break space follows the colon; type a plain space")
    problem = re.sub(r" '[^<'][^']+'", "", error.problem or "")
    if error.context and error.context_mark and error.context_mark.line + 1 != line:
        problem += f" {error.context} that starts on line {error.context_mark.line + 1}"
    return ConfigError(f"{path}:{line}: not valid YAML: {problem}; check the indentation and brackets, and {_QUOTE}")


class _Builder:
    """Builds the tree from the parser's events. An alias shares its anchor's node, so it costs nothing to refuse."""

    def __init__(self, file: Path | None, events: Iterator[Any]) -> None:
        self._file = file
        self._events = events
        self._anchors: dict[str, Node] = {}
        self._values = 0

    def document(self) -> Node:
        roots = [self._node(event, "", 0) for event in self._events if isinstance(event, yaml.NodeEvent)]
        filled = [root for root in roots if not root.null]
        if len(filled) > 1:
            raise filled[1].error("a second YAML document starts here; remove the '---' above it")
        return filled[0] if filled else Node(self._file, 1, "", null=True)

    def _node(self, event: Any, key: str, depth: int) -> Node:
        here = Node(self._file, event.start_mark.line + 1, "", key=key)
        before = self._values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise here.error(f"this alias has no anchor above it; {_QUOTE}")
            node = self._anchors[event.anchor or ""]
            self._count(node.size, here)
            return replace(node, line=here.line, key=key)
        self._count(1, here)
        if depth > MAX_DEPTH:
            raise replace(here, key="").error(f"nested more than {MAX_DEPTH} deep; no setting needs that")
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise here.error(f"YAML tags are not read; {_QUOTE}")
        content: str | list[Node] | dict[str, Node]
        if isinstance(event, yaml.ScalarEvent):
            content = event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            content = [self._node(item, f"{key}[{index}]", depth + 1) for index, item in enumerate(self._children())]
        else:
            content = self._mapping(key, depth + 1)
        null = content in ("", "~", "null", "Null", "NULL") and not event.style and not event.tag
        node = Node(self._file, here.line, content, null, self._values - before, key)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _mapping(self, key: str, depth: int) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        stated: dict[str, Node] = {}
        for event in self._children():
            head = self._node(event, key, depth)
            if not isinstance(name := head.content, str):
                raise head.error("a key must be plain text; is a template's {{ placeholder }} left unfilled?")
            value = self._node(next(self._events), f"{key}.{_tidy(name)}".removeprefix("."), depth)
            if name == "<<":
                for other in value.items() if isinstance(value.content, list) else [value]:
                    merged = other.entries() | merged
            elif name in stated:
                raise replace(value, line=head.line).error(f"is already set on line {stated[name].line}; keep one")
            else:
                stated[name] = replace(value, line=head.line)
        return merged | stated

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _count(self, values: int, node: Node) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise node.error(
                f"with aliases written out, the config has over {MAX_VALUES} values; share them in defaults"
            )
