"""From a YAML file to a `Config`, or to a `ConfigError` that gives the file, the line, the key and the fix."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePath

from msgspec.structs import astuple, replace

from aucwatch.config.document import Node, read_document, suggest
from aucwatch.config.keys import CONFIG, MAPPING
from aucwatch.config.kinds import Section, Stated, filled, is_auto, parsed, plain, section
from aucwatch.config.model import (
    EVENT_FIELDS,
    MODEL,
    OPTIONAL_FIELDS,
    Bins,
    Config,
    Drift,
    FieldMapping,
    FileSource,
    Forward,
    Horizon,
    KafkaSource,
    Labels,
    ModelSettings,
    ObjectSource,
    Secret,
    Settings,
    Source,
    SqlSource,
    Tls,
)
from aucwatch.config.secrets import fill_in, reveal
from aucwatch.config.spelling import plain as plain_name
from aucwatch.config.spelling import spelling
from aucwatch.config.structured import segment_field
from aucwatch.config.values import (
    ALL,
    ObjectPattern,
    is_url,
    parse_duration,
    parse_listen,
    parse_url,
    parse_window,
    shown,
)
from aucwatch.errors import ConfigError

__all__ = ["parse_duration", "parse_listen", "parse_url"]  # Passed on, beside all that is defined here.

_MOST_FEATURES = 64
_BINARY_LABELS = ("positive_label", "negative_label")
_FLAGS = section({**MODEL.keys, **MAPPING, "timezone": CONFIG.keys["timezone"]})
_FIRST_TABLE = re.compile(r"""\bfrom\s+([\w."`]+)""", re.IGNORECASE)


def load_config(path: Path | None) -> Config:
    """The daemon's config. None gives the defaults."""
    return _load(path, {}, replay=False)


def load_replay_config(path: Path | None, flags: Mapping[str, Node] | None = None) -> Config:
    """The config for reading files once. It reads no secret, and adds the window `all` where no windows are stated.

    `flags` states keys for every model and every source, over the file's.
    """
    return _load(path, _FLAGS.read(Node(None, 0, dict(flags or {}))), replay=True)


def _load(path: Path | None, flags: Section, replay: bool) -> Config:
    stated: Section = {} if path is None else CONFIG.read(read_document(path))
    top = plain(stated)
    defaults = {name.removeprefix("defaults."): stated[name] for name in stated if name.startswith("defaults.")}
    settings = filled(
        Settings,
        stated | flags,
        defaults=_model(defaults, {}, flags, replay),
        models={name: _model(own, defaults, flags, replay) for name, own in top.get("models", {}).items()},
    )
    mapping = _mapping(stated, FieldMapping(timezone=settings.timezone), flags, settings)
    sources: list[Source] = []
    for own in top.get("sources", ()):
        source = _source(own, _mapping(own, mapping, flags, settings), replay)
        if isinstance(source, SqlSource) and any(
            isinstance(each, SqlSource) and each.title == source.title for each in sources
        ):
            raise own["query"].node.error(f"an earlier source is also called {source.title!r}; give each a name")
        if any(_covers(source, other) or _covers(other, source) for other in sources):
            node = own["path" if "path" in own else "topics"].node
            raise node.error("an earlier source reads this too, so its events would count twice; keep one")
        if (label := plain(own).get("set", {}).get("label")) and not _is_a_label(label, settings):
            raise own["set"].node.error("its label is no model's; use a spelling such as those of positive_label")
        sources.append(source)
    _require(stated, "auth.", ("write_token_file", "read_token_file"), "token_file", ", which guards the other changes")
    config = filled(
        Config,
        stated,
        mapping=mapping,
        settings=settings,
        sources=tuple(sources),
        forward=_forward(stated),
        tls=_tls(stated),
    )
    return (
        replace(config, path=path.absolute(), state_dir=path.absolute().parent / config.state_dir) if path else config
    )


def _model(own: Section, defaults: Section, flags: Section, replay: bool) -> ModelSettings:
    """A model inherits key by key."""
    for given, other in (_BINARY_LABELS, _BINARY_LABELS[::-1]):
        if given in own and other not in own:
            raise own[given].node.error(f"needs {other} beside it, so that a stray label is never taken for a class")
    if "classes" in own and own["classes"].value:
        # A model has no other way to shed the spellings that the binary models share.
        defaults = {name: stated for name, stated in defaults.items() if name not in _BINARY_LABELS}
    stated = defaults | own
    stated |= {name: _over(name, flags[name], stated) for name in flags.keys() & MODEL.keys}
    model = filled(ModelSettings, stated)
    segments = plain(stated).get("segments", ())
    model = replace(
        model,
        windows=(*model.windows, ALL) if replay and "windows" not in stated else model.windows,
        segments=tuple(map(segment_field, segments)),
        bins=tuple(each for each in segments if isinstance(each, Bins)),
        higher_score="negative" if model.scorecard and "higher_score" not in stated else model.higher_score,
        labels=_labels(model.labels, stated),
        drift=_drift(model.drift),
    )
    if "windows" in stated and not replay:
        for item in stated["windows"].node.items():
            parsed(item, parse_window)
    _Check(model, stated, own).all()
    return model


def _over(name: str, flag: Stated, stated: Section) -> Stated:
    """A flag's fields join those of the file, whose spelling wins. Any other value replaces the file's."""
    meaning = MODEL.keys[name].kind.meaning
    if meaning is None or name == "windows" or name not in stated:
        return flag
    return Stated(tuple({meaning(each): each for each in (*flag.value, *stated[name].value)}.values()), flag.node)


def _labels(labels: Labels, stated: Section) -> Labels:
    auto = tuple(key for key in labels.auto if f"labels.{key}" not in stated or is_auto(stated[f"labels.{key}"].node))
    labels = replace(labels, auto=auto)
    if "release" in auto and labels.missing == "negative":
        labels = replace(labels, release="on_maturity")
    if "wait" in auto:
        return replace(labels, wait=max(labels.wait, *(each.seconds for each in labels.horizons or ()), 0))
    spelled = Horizon(stated["labels.wait"].node.text().strip(), labels.wait)
    labels = labels if spelled == Horizon.of(labels.wait) else replace(labels, spelled_wait=spelled)
    return replace(labels, grace=min(labels.grace, labels.wait))


def _drift(drift: Drift) -> Drift:
    if isinstance(pairs := drift.false_alarm_seconds, int):
        return replace(drift, false_alarm_pairs=pairs, false_alarm_seconds=Drift().false_alarm_seconds)
    return drift


class _Check:
    """The contradictions that one model's keys can hold."""

    def __init__(self, model: ModelSettings, stated: Section, own: Section) -> None:
        self._model = model
        self._stated = stated
        self._own = own

    def all(self) -> None:
        self.features()
        self.classes()
        self.spellings()
        self.maturity()
        self.horizons()
        self.gini_thresholds()

    def features(self) -> None:
        if (count := len(self._model.features)) > _MOST_FEATURES:
            raise self._error(f"makes {count:,} features; the most is {_MOST_FEATURES}", "features")

    def classes(self) -> None:
        model = self._model
        if model.classes is None:
            return
        for key, names in (("segments", model.segments), ("tags", model.tags), ("group", [model.group])):
            if "class" in names:
                fix = "give the field another name with `fields`"
                raise self._error(f"the field 'class' is taken by a model's classes; {fix}", key, "classes")
        binary_only = {
            "positive_label": ("positive_label" in self._stated, "remove it and negative_label"),
            "scorecard": (model.scorecard is not None, "set scorecard: null"),
            "higher_score": (model.higher_score == "negative", "set higher_score: positive"),
            "threshold": (model.threshold is not None, "set threshold: null"),
            "labels.missing": (model.labels.missing == "negative", "set labels.missing: drop"),
        }
        for name, (used, fix) in binary_only.items():
            if used:
                raise self._error(f"{name} is for binary models; for this one {fix}, or classes: null", name, "classes")

    def spellings(self) -> None:
        model = self._model
        groups = {"positive_label": model.positive_label, "negative_label": model.negative_label}
        if model.classes:
            groups = {"classes": tuple(map(spelling, model.classes))}
        owners: dict[str, str] = {}
        for name, spellings in (groups | {"ignored_label": model.ignored_label}).items():
            for label in spellings:
                if (owner := owners.setdefault(label, name)) != name:
                    raise self._error(f"{shown(label)} is in both {owner} and {name}; keep it in one", name, owner)

    def maturity(self) -> None:
        # A model that only inherits `early: true` goes without the signal.
        early = self._own.get("drift.early")
        at_once = self._model.labels.release == "on_label" and "release" not in self._model.labels.auto
        if early and early.value and not is_auto(early.node) and at_once:
            raise self._error("needs labels.release: on_maturity; set that, or remove it", "drift.early")
        if self._model.labels.missing == "negative" and self._model.labels.release != "on_maturity":
            raise self._error(
                "missing: negative needs release: on_maturity, or positives would enter the windows before negatives",
                "labels.missing",
                "labels.release",
            )

    def horizons(self) -> None:
        labels = self._model.labels
        for horizon in labels.horizons or ():
            if horizon.seconds > labels.wait:
                past = f"the horizon {shown(horizon.name)} in labels.horizons is past labels.wait"
                raise self._error(f"{past}; shorten it, or wait longer", "labels.horizons", "labels.wait")

    def gini_thresholds(self) -> None:
        amber, red = astuple(self._model.gini_thresholds)
        if amber > red:
            message = f"amber ({amber:g}) must not be above red ({red:g}); both are falls in Gini"
            raise self._error(message, "gini_thresholds.amber", "gini_thresholds.red")

    def _error(self, message: str, *names: str) -> ConfigError:
        """Blames a flag, or else the first of the keys that the model states, since `defaults` is sound alone."""
        flags = {name: stated for name, stated in self._stated.items() if stated.node.file is None}
        blamed = next(part[name] for part in (flags, self._own, self._stated) for name in names if name in part)
        return blamed.node.error(message)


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


def scores_by_label(mapping: FieldMapping) -> bool:
    """Whether the label would be read as its own score, which ranks perfectly."""
    return plain_name(mapping.theirs("label")[0]) in map(plain_name, mapping.theirs("score"))


def _mapping(stated: Section, inherited: FieldMapping, flags: Section, settings: Settings) -> FieldMapping:
    """The file's `fields` replace those inherited, and its `set` is never inherited. Flags add to both."""
    theirs = (name for model in settings.every_model for name in model.user_fields)
    fields = dict.fromkeys([*EVENT_FIELDS, *OPTIONAL_FIELDS, *theirs])
    mapping = replace(inherited, fields={}, further={}, fill={}) if "fields" in stated else replace(inherited, fill={})
    for layer in stated, flags:
        for key in ("fields", "set"):
            for name, entry in (layer[key].node.entries() if key in layer else {}).items():
                if name not in fields:
                    fix = _field_fix(key, name, entry, fields)
                    raise entry.error(f"is neither an event's field nor in any segments, tags or features; {fix}")
        values = plain(layer)
        mapping = replace(
            mapping.naming(values.get("fields", {})),
            time_format=values.get("time_format", mapping.time_format),
            fill=mapping.fill | values.get("set", {}),
        )
    if scores_by_label(mapping):
        problem = f"the score and the label come from one field, {shown(mapping.theirs('label')[0])}"
        named = {"score", "label"} & plain(flags).get("fields", {}).keys()
        raise (flags if named else stated)["fields"].node.error(
            f"{problem}, which would rank perfectly; give each its own"
        )
    return mapping


def _field_fix(key: str, name: str, entry: Node, fields: dict[str, None]) -> str:
    if key == "fields" and entry.text() in fields:
        return f"ours comes first, as in {entry.text()}: {name!r}"
    return suggest(name, fields)


def _source(stated: Section, mapping: FieldMapping, replay: bool) -> Source:
    values = plain(stated)
    if values["type"] == "file" and is_url(values["path"]):
        return filled(ObjectSource, stated, path=values["path"], mapping=mapping)
    if values["type"] == "file":
        if "every" in stated:
            raise stated["every"].node.error("is only for object storage; files on disk are read as they grow")
        return FileSource(values["path"], str(PurePath(stated["path"].node.text())), mapping)
    if values["type"] == "sql":
        table = _FIRST_TABLE.search(values["query"])
        title = values.get("name", re.sub('["`]', "", table[1]) if table else "query")
        return filled(
            SqlSource, stated, title=title, url=Secret() if replay else reveal(values["url"]), mapping=mapping
        )
    return filled(KafkaSource, stated, options=fill_in({} if replay else values.get("options", {})), mapping=mapping)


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
