"""From a YAML file to a `Config`, or to a `ConfigError` that gives the file, the line, the key and the fix."""

from pathlib import Path, PurePath

from msgspec.structs import replace

from aucwatch.config.document import Node, read_document, suggest
from aucwatch.config.inherit import model_settings
from aucwatch.config.keys import CONFIG, EVENT_FIELDS, OPTIONAL_FIELDS
from aucwatch.config.kinds import Section, plain
from aucwatch.config.model import Config, FieldMapping, FileSource, KafkaSource, Limits, Settings
from aucwatch.config.secrets import fill_in, read_token
from aucwatch.config.spelling import plain as plain_name
from aucwatch.config.spelling import spelling
from aucwatch.config.values import parse_duration, parse_listen, parse_window

__all__ = ["load_config", "load_replay_config", "parse_duration", "parse_listen", "parse_window", "read_token"]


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
    )
    fields = known_fields(settings)
    mapping = _mapping(stated, FieldMapping(), fields)
    sources: list[FileSource | KafkaSource] = []
    for section in top.get("sources", ()):
        source = _source(section, _mapping(section, mapping, fields), replay)
        if any(_covers(source, other) or _covers(other, source) for other in sources):
            node = section["path" if isinstance(source, FileSource) else "topics"].node
            raise node.error("an earlier source reads this too, so its events would count twice; keep one")
        if "label" in source.mapping.fill and not _is_a_label(source.mapping.fill["label"], settings):
            raise section["set"].node.error("its label is no model's; use a spelling such as those of positive_label")
        sources.append(source)
    auth = plain(stated, "auth.")
    if auth.get("write_token_file") and not auth.get("token_file"):
        raise stated["auth.write_token_file"].node.error("needs token_file beside it, which guards the other changes")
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
        gauges=top.get("gauges") and tuple(dict.fromkeys(top["gauges"])),
    )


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
                raise entry.error(f"is neither an event's field nor in any segments or features; {fix}")
    values = plain(stated)
    mapping = FieldMapping().naming(values["fields"]) if "fields" in values else inherited
    if scores_by_label(mapping):
        raise stated["fields"].node.error("reads the score and the label from one field; give each its own")
    return replace(mapping, time_format=values.get("time_format", inherited.time_format), fill=values.get("set", {}))


def _field_fix(key: str, name: str, entry: Node, fields: dict[str, None]) -> str:
    if key == "fields" and entry.text() in fields:
        return f"ours comes first, as in {entry.text()}: {name!r}"
    return suggest(name, fields)


def _source(stated: Section, mapping: FieldMapping, replay: bool) -> FileSource | KafkaSource:
    values = plain(stated)
    if values["type"] == "file":
        return FileSource(values["path"], str(PurePath(stated["path"].node.text())), mapping)
    source = KafkaSource(",".join(values["brokers"]), tuple(dict.fromkeys(values["topics"])), mapping=mapping)
    options = fill_in({} if replay else values.get("options", {}))
    return replace(source, group=values.get("group", source.group), options=options)


def _covers(source: FileSource | KafkaSource, other: FileSource | KafkaSource) -> bool:
    """Whether the config alone shows that a source reads something that the other does."""
    if isinstance(source, KafkaSource) and isinstance(other, KafkaSource):
        return source.brokers == other.brokers and not set(source.topics).isdisjoint(other.topics)
    if isinstance(source, FileSource) and isinstance(other, FileSource):
        return source.path == other.path or PurePath(other.path).match(source.path)
    return False


def _is_a_label(text: str, settings: Settings) -> bool:
    return any(
        spelling(text)
        in (*model.positive_label, *model.negative_label, *model.ignored_label, *map(spelling, model.classes or ()))
        for model in settings.every_model
    )
