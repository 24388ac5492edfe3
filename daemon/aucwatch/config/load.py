"""From a YAML file to a `Config`, or to a `ConfigError` that gives the file, the line, the key and the fix."""

import re
from pathlib import Path, PurePath

from msgspec.structs import replace

from aucwatch.config.document import Node, read_document, suggest
from aucwatch.config.inherit import model_settings
from aucwatch.config.keys import CONFIG, EVENT_FIELDS, OPTIONAL_FIELDS
from aucwatch.config.kinds import Section, plain
from aucwatch.config.model import (
    Config,
    FieldMapping,
    FileSource,
    Forward,
    KafkaSource,
    Limits,
    ObjectSource,
    Secret,
    Settings,
    Source,
    SqlSource,
    Tls,
)
from aucwatch.config.object_urls import ObjectPattern, is_url
from aucwatch.config.secrets import fill_in, reveal
from aucwatch.config.spelling import plain as plain_name
from aucwatch.config.spelling import spelling
from aucwatch.config.values import parse_duration, parse_listen, parse_url, parse_window

__all__ = [
    "load_config",
    "load_replay_config",
    "parse_duration",
    "parse_listen",
    "parse_url",
    "parse_window",
]

_FIRST_TABLE = re.compile(r"""\bfrom\s+([\w."`]+)""", re.IGNORECASE)


def load_config(path: Path | None) -> Config:
    """The daemon's config. None gives the defaults."""
    return _load(path, replay=False)


def load_replay_config(path: Path | None) -> Config:
    """The config for reading files once. It reads no secret, and adds the window `all` where no windows are stated."""
    return _load(path, replay=True)


def _load(path: Path | None, replay: bool) -> Config:
    stated: Section = {} if path is None else CONFIG.read(read_document(path))
    top = plain(stated)
    defaults = {name.removeprefix("defaults."): stated[name] for name in stated if name.startswith("defaults.")}
    settings = Settings(
        model_settings(defaults, {}, replay),
        {name: model_settings(own, defaults, replay) for name, own in top.get("models", {}).items()},
        Limits(**plain(stated, "limits.")),
        top.get("timezone", "UTC"),
    )
    fields = known_fields(settings)
    mapping = _mapping(stated, FieldMapping(timezone=settings.timezone), fields)
    sources: list[Source] = []
    for section in top.get("sources", ()):
        source = _source(section, _mapping(section, mapping, fields), replay)
        if isinstance(source, SqlSource) and source.name in [
            each.name for each in sources if isinstance(each, SqlSource)
        ]:
            raise section["query"].node.error(f"an earlier source is also called {source.title!r}; give each a name")
        if any(_covers(source, other) or _covers(other, source) for other in sources):
            node = section["path" if "path" in section else "topics"].node
            raise node.error("an earlier source reads this too, so its events would count twice; keep one")
        if "label" in source.mapping.fill and not _is_a_label(source.mapping.fill["label"], settings):
            raise section["set"].node.error("its label is no model's; use a spelling such as those of positive_label")
        sources.append(source)
    auth = plain(stated, "auth.")
    _require(stated, "auth.", ("write_token_file", "read_token_file"), "token_file", ", which guards the other changes")
    config = Config()
    return replace(
        config,
        listen=top.get("listen", config.listen),
        state_dir=top.get("state_dir", path.absolute().parent / config.state_dir if path else config.state_dir),
        mapping=mapping,
        settings=settings,
        sources=tuple(sources),
        token_file=auth.get("token_file"),
        write_token_file=auth.get("write_token_file"),
        read_token_file=auth.get("read_token_file"),
        forward=_forward(stated),
        tls=_tls(stated),
        log_format=plain(stated, "log.").get("format", config.log_format),
        gauges=top.get("gauges") and tuple(dict.fromkeys(top["gauges"])),
        open=auth.get("open", False),
        hosts=top.get("hosts", ()),
        path=path and path.absolute(),
    )


def _require(stated: Section, prefix: str, keys: tuple[str, ...], needed: str, why: str = "") -> None:
    values = plain(stated, prefix)
    for key in keys:
        if values.get(key) and not values.get(needed):
            raise stated[prefix + key].node.error(f"needs {needed} beside it{why}")


def _tls(stated: Section) -> Tls | None:
    _require(stated, "tls.", ("key_file", "client_ca_file"), "cert_file")
    _require(stated, "tls.", ("cert_file",), "key_file")
    values = plain(stated, "tls.")
    return Tls(**values) if values.get("cert_file") else None


def _forward(stated: Section) -> Forward | None:
    _require(stated, "forward.", ("token_file", "ca_file", "cert_file"), "url")
    _require(stated, "forward.", ("key_file",), "cert_file")
    _require(stated, "forward.", ("cert_file",), "key_file")
    values = plain(stated, "forward.")
    if not values.get("url"):
        return None
    if (values.get("ca_file") or values.get("cert_file")) and not values["url"].startswith("https:"):
        raise stated["forward.url"].node.error("certificates are used only with https; start the URL with https://")
    return Forward(**values)


def known_fields(settings: Settings) -> dict[str, None]:
    """The names that `fields` can map and `set` can fill."""
    theirs = (name for model in settings.every_model for name in model.user_fields)
    return dict.fromkeys([*EVENT_FIELDS, *OPTIONAL_FIELDS, *theirs])


def scores_by_label(mapping: FieldMapping) -> bool:
    """Whether the label would be read as its own score, which ranks perfectly."""
    return plain_name(mapping.theirs("label")[0]) in map(plain_name, mapping.theirs("score"))


def _mapping(stated: Section, inherited: FieldMapping, fields: dict[str, None]) -> FieldMapping:
    for key in ("fields", "set"):
        for name, entry in (stated[key].node.entries() if key in stated else {}).items():
            if name not in fields:
                fix = _field_fix(key, name, entry, fields)
                raise entry.error(f"is neither an event's field nor in any segments, tags or features; {fix}")
    values = plain(stated)
    mapping = FieldMapping(timezone=inherited.timezone).naming(values["fields"]) if "fields" in values else inherited
    if scores_by_label(mapping):
        raise stated["fields"].node.error("reads the score and the label from one field; give each its own")
    return replace(mapping, time_format=values.get("time_format", inherited.time_format), fill=values.get("set", {}))


def _field_fix(key: str, name: str, entry: Node, fields: dict[str, None]) -> str:
    if key == "fields" and entry.text() in fields:
        return f"ours comes first, as in {entry.text()}: {name!r}"
    return suggest(name, fields)


def _source(stated: Section, mapping: FieldMapping, replay: bool) -> Source:
    values = plain(stated)
    timing = {key: values[key] for key in ("every", "lookback") if key in values}
    if values["type"] == "file" and is_url(values["path"]):
        return ObjectSource(values["path"], mapping=mapping, **timing)
    if values["type"] == "file":
        if timing:
            raise stated["every"].node.error("is only for object storage; files on disk are read as they grow")
        return FileSource(values["path"], str(PurePath(stated["path"].node.text())), mapping)
    if values["type"] == "sql":
        table = _FIRST_TABLE.search(values["query"])
        title = values.get("name", re.sub('["`]', "", table[1]) if table else "query")
        url = Secret() if replay else reveal(values["url"])
        return SqlSource(title, url, values["query"], values["cursor"], mapping=mapping, **timing)
    source = KafkaSource(",".join(values["brokers"]), tuple(dict.fromkeys(values["topics"])), mapping=mapping)
    options = fill_in({} if replay else values.get("options", {}))
    return replace(source, group=values.get("group", source.group), options=options)


def _covers(source: Source, other: Source) -> bool:
    """Whether the config alone shows that a source reads something that the other does."""
    if isinstance(source, KafkaSource) and isinstance(other, KafkaSource):
        return source.brokers == other.brokers and not set(source.topics).isdisjoint(other.topics)
    if isinstance(source, FileSource) and isinstance(other, FileSource):
        return source.path == other.path or PurePath(other.path).match(source.path)
    if isinstance(source, ObjectSource) and isinstance(other, ObjectSource):
        return source.path == other.path or ObjectPattern(source.path).covers(other.path)
    return False


def _is_a_label(text: str, settings: Settings) -> bool:
    return any(
        spelling(text)
        in (*model.positive_label, *model.negative_label, *model.ignored_label, *map(spelling, model.classes or ()))
        for model in settings.every_model
    )
