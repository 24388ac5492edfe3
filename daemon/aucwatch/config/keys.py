"""Where each key stands in a config, and the JSON Schema for editors.

After changing a key: python -m aucwatch.config.keys > config/schema.json
"""

import glob
import json
import os

from aucwatch.config.document import Node
from aucwatch.config.kinds import (
    TEXT,
    Key,
    Kind,
    Schema,
    Section,
    choice,
    keys_of,
    named,
    optional,
    parsed,
    path_text,
    scalar,
    section,
    several,
)
from aucwatch.config.model import MODEL, Config, Forward, KafkaSource, ObjectSource, Settings, SqlSource, Tls
from aucwatch.config.values import is_url, parse_object_url, parse_time_format

_NAMES = several(TEXT, 1)


def _fields(node: Node) -> dict[str, tuple[str, ...]]:
    fields = {}
    for ours, entry in node.entries().items():
        listed = ours in ("id", "score") and isinstance(entry.content, list)
        fields[ours] = names = _NAMES.read(entry) if listed else (entry.text(),)
        if len(set(names)) < len(names):
            raise entry.error("names a field twice; keep one")
    return fields


def _glob(node: Node) -> str:
    if is_url(node.text()):
        return parsed(node, parse_object_url)
    folder = glob.escape(str(node.folder))
    return os.path.normpath(os.path.join(folder, path_text(node)))  # noqa: PTH118


def _source(node: Node) -> Section:
    if "type" not in (entries := node.entries()):
        raise node.error(f"lacks the key type; add {' or '.join(f'type: {name}' for name in SOURCES)}")
    stated: Section = SOURCES[choice(*SOURCES).read(entries["type"])].read(node)
    return stated


def _source_keys(name: str, keys: dict[str, Key], *required: str) -> Kind:
    return section({"type": Key(choice(name), None, f"Required: `{name}`.")} | keys | MAPPING, ("type", *required))


_FIELDS = Kind(_fields, named(TEXT).schema | {"properties": dict.fromkeys(("id", "score"), _NAMES.schema)})
_TIME_FORMAT = optional(scalar(parse_time_format, "string"))
MAPPING = {
    "fields": Key(_FIELDS, None, "Replaces the top-level `fields` for this source."),
    "time_format": Key(_TIME_FORMAT, None, "Replaces the top-level `time_format` for this source."),
    "set": Key(named(TEXT), "{}", "Values for fields that an event lacks. A `label` fills only events with no score."),
}
_PATH = Key(
    Kind(_glob, {"type": "string"}),
    None,
    "Required: a file, a folder or a glob, on disk or as in `s3://bucket/capture/**`. `**` spans folders.",
)
SOURCES = {
    "file": _source_keys("file", {"path": _PATH} | keys_of(ObjectSource), "path"),
    "kafka": _source_keys("kafka", keys_of(KafkaSource), "brokers", "topics"),
    "sql": _source_keys("sql", keys_of(SqlSource), "url", "query", "cursor"),
}
CONFIG = section(
    {
        **keys_of(Config),
        "fields": Key(
            _FIELDS, "{}", "Your names for an event's fields, as in `{score: y_pred}`. Dots reach into JSON."
        ),
        "time_format": Key(
            _TIME_FORMAT, "null", 'A strptime pattern such as `"%d/%m/%Y"`, or `excel` for day numbers.'
        ),
        **keys_of(Settings),
        "sources": Key(
            several(Kind(_source, {"oneOf": [source.schema for source in SOURCES.values()]})),
            "[]",
            "Files, Kafka topics and SQL queries to read. HTTP is always on.",
        ),
        "auth": Key(section(keys_of(Config, "auth.")), None, "Who may read and write."),
        "tls": Key(section(keys_of(Tls)), None, "Serve HTTPS."),
        "forward": Key(section(keys_of(Forward)), None, "Pass events on to a shared daemon."),
        "log": Key(section(keys_of(Config, "log.")), None, "How the log is written."),
    }
)


def json_schema() -> Schema:
    model = {"$ref": "#/definitions/model"}
    properties = dict(CONFIG.schema["properties"])
    properties["defaults"] = {"description": CONFIG.keys["defaults"].help, "allOf": [model]}
    properties["models"] = properties["models"] | {"additionalProperties": model}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "aucwatch config",
        **CONFIG.schema,
        "properties": properties,
        "definitions": {"model": MODEL.schema},
    }


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
