"""Secrets, which a config names but need not hold. No message here repeats a value."""

import os
import re
from dataclasses import replace
from pathlib import Path

from aucwatch.config.document import Node
from aucwatch.config.kinds import PATH, TEXT, Key, Kind, section
from aucwatch.errors import ConfigError

_MAX_BYTES = 2**20
_OPTION_NAME = re.compile(r"[a-z][a-z0-9_]*(\.[a-z0-9_]+)*")
_OWN_KEYS = {"bootstrap.servers": "brokers", "metadata.broker.list": "brokers", "group.id": "group"}
_FORMS = "write a value, {env: NAME} or {file: PATH}"
_ELSEWHERE = section(
    {
        "env": Key(TEXT, None, "The environment variable that holds the value."),
        "file": Key(PATH, None, "The file that holds the value."),
    }
)


class Secret(str):
    """Text that stays out of a printed config or a traceback."""

    def __repr__(self) -> str:
        return "<hidden>"


class Secrets(dict[str, str]):
    """A dict that keeps its values out of logs and tracebacks."""

    def __repr__(self) -> str:
        return repr(dict.fromkeys(self, "<hidden>"))


def reveal(node: Node) -> Secret:
    """The value of a key of the kind `SECRET`."""
    return Secret(_value("", node))


def fill_in(options: dict[str, Node]) -> Secrets:
    """Kafka options, with what they take from the environment and from files."""
    return Secrets({name: _value(name, node) for name, node in options.items()})


def _read_secret(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            secret = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read the secret in {path}: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"cannot read the secret in {path}; save it as UTF-8") from None
    if len(secret) > _MAX_BYTES:
        raise ConfigError(f"{path} is too large for a secret; is this the right file?")
    if not secret.strip():
        raise ConfigError(f"{path} is empty; write the secret in it")
    return secret.strip()


def _value(name: str, node: Node) -> str:
    if isinstance(node.content, str):
        is_path = name.endswith(".location") and node.content not in ("", "probe")
        return str(PATH.read(node)) if is_path else node.content
    ((origin, place),) = node.entries().items()
    if origin == "env":
        if not os.environ.get(place.text()):
            raise node.error(f"the environment variable {place.text()!r} is unset or empty; set it")
        return os.environ[place.text()]
    try:
        return _read_secret(PATH.read(place))
    except ConfigError as error:
        raise node.error(str(error)) from None


def _options(node: Node) -> dict[str, Node]:
    options = node.entries()
    for name, entry in options.items():
        if entry.null or not _OPTION_NAME.fullmatch(name):
            # A password with a comma in it, unquoted, ends up as a key.
            raise replace(entry, key=node.key).error("write each as 'lower.case.name: value', with the value in quotes")
        if name in _OWN_KEYS:
            raise entry.error(f"is set by the source's own key {_OWN_KEYS[name]}; use that")
        _secret(entry)
    return options


def _secret(node: Node) -> Node:
    if isinstance(node.content, str):
        if re.fullmatch(r"\$\{\w+\}", node.content):
            raise node.error(f"variables are not expanded in a value; {_FORMS}")
    elif isinstance(node.content, list) or list(node.content) not in (["env"], ["file"]):
        raise node.error(f"{_FORMS}, and put a value in quotes if it starts with [ or {{")
    else:
        _ELSEWHERE.read(node)
    return node


SECRET = Kind(
    _secret, {"anyOf": [TEXT.schema, _ELSEWHERE.schema | {"type": "object", "minProperties": 1, "maxProperties": 1}]}
)
"""Checks the form of a value and leaves it unread, for `reveal`."""

OPTIONS = Kind(_options, {"type": ["object", "null"], "additionalProperties": SECRET.schema})
"""Checks the form of Kafka options and leaves them unread, for `fill_in`."""
