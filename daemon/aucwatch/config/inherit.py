"""One model's settings from what is stated for it and in `defaults`, and the contradictions that they can hold."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from msgspec.structs import astuple, replace

from aucwatch.config.keys import EVENT_FIELDS, OPTIONAL_FIELDS
from aucwatch.config.kinds import Section, parsed, plain
from aucwatch.config.model import Bins, Drift, GiniThresholds, Horizon, Labels, ModelSettings
from aucwatch.config.spelling import spelling
from aucwatch.config.values import ALL, parse_window, shown
from aucwatch.errors import ConfigError

_BINARY_LABELS = ("positive_label", "negative_label")


def model_settings(own: Section, defaults: Section, replay: bool) -> ModelSettings:
    _both_labels_or_neither(own)
    if "classes" in own and own["classes"].value:
        # A model has no other way to shed the spellings that the binary models share.
        defaults = {name: stated for name, stated in defaults.items() if name not in _BINARY_LABELS}
    stated = defaults | own
    values = plain(stated)
    segments = values.pop("segments", ())
    if values.get("scorecard"):
        values.setdefault("higher_score", "negative")
    model = ModelSettings(
        **values,
        segments=tuple(each.field if isinstance(each, Bins) else each for each in segments),
        bins=tuple(each for each in segments if isinstance(each, Bins)),
        labels=_labels(stated),
        drift=_drift(stated),
        gini_thresholds=GiniThresholds(**plain(stated, "gini_thresholds.")),
    )
    check = _Check(model, stated, own)
    check.windows(replay)
    check.segments()
    check.features()
    check.tags()
    check.classes()
    check.spellings()
    check.maturity()
    check.horizons()
    check.gini_thresholds()
    return replace(model, windows=(*model.windows, ALL)) if replay and "windows" not in stated else model


def _labels(stated: Section) -> Labels:
    labels = Labels(**plain(stated, "labels."))
    if "labels.wait" in stated:
        spelled = Horizon(stated["labels.wait"].node.text().strip(), labels.wait)
        labels = labels if spelled == Horizon.of(labels.wait) else replace(labels, spelled_wait=spelled)
    return replace(labels, grace=min(labels.grace, labels.wait))


def is_field_name(name: str) -> bool:
    """Whether a feature or a segment may be called so."""
    return bool(name.strip()) and "=" not in name and "," not in name and name.casefold() not in EVENT_FIELDS


def _drift(stated: Section) -> Drift:
    values = plain(stated, "drift.")
    pairs, seconds = values.pop("false_alarm_every", (None, None))
    values["early"] = values.get("early") is not False
    return Drift(**values, false_alarm_pairs=pairs, false_alarm_seconds=seconds or Drift().false_alarm_seconds)


def _both_labels_or_neither(own: Section) -> None:
    for given, other in (_BINARY_LABELS, _BINARY_LABELS[::-1]):
        if given in own and other not in own:
            raise own[given].node.error(f"needs {other} beside it, so that a stray label is never taken for a class")


class _Check:
    def __init__(self, model: ModelSettings, stated: Section, own: Section) -> None:
        self._model = model
        self._stated = stated
        self._own = own

    def windows(self, replay: bool) -> None:
        self._distinct("windows", lambda window: (window.pairs, window.seconds))
        if "windows" in self._stated:
            for item in self._stated["windows"].node.items():
                parsed(item, lambda text: parse_window(text, allow_all=replay))

    def segments(self) -> None:
        self._no_repeats("segments", self._model.segments)
        for name in self._model.segments:
            if name.casefold() in EVENT_FIELDS:
                raise self._error(f"{shown(name)} is one of an event's own fields; name another field", "segments")
            if "=" in name or "," in name:
                raise self._error(f"{shown(name)} is not a field's name; list names, as in [country, app]", "segments")
            if name == "class" and self._model.classes:
                fix = "give the field another name with `fields`"
                raise self._error(f"the segment 'class' is taken by a model's classes; {fix}", "segments", "classes")

    def features(self) -> None:
        names = [feature.name for feature in self._model.features]
        self._no_repeats("features", names)
        for name in names:
            if not is_field_name(name) or name in OPTIONAL_FIELDS:
                fix = "list other fields than an event's own, as in [income, zip], or rename one with `fields`"
                raise self._error(f"{shown(name)} cannot be a feature; {fix}", "features")

    def tags(self) -> None:
        model = self._model
        self._no_repeats("tags", model.tags)
        for key, names in (("tags", model.tags), ("group", filter(None, [model.group]))):
            for name in names:
                if not is_field_name(name) or name in OPTIONAL_FIELDS or (name == "class" and model.classes):
                    fix = "name another field than an event's own, or rename it with `fields`"
                    raise self._error(f"{shown(name)} cannot be kept; {fix}", key, "classes")

    def classes(self) -> None:
        model = self._model
        if model.classes is None:
            return
        self._distinct("classes", spelling)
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
        if plain(self._own, "drift.").get("early") and self._model.labels.release != "on_maturity":
            raise self._error("needs labels.release: on_maturity; set that, or remove it", "drift.early")
        if self._model.labels.missing == "negative" and self._model.labels.release != "on_maturity":
            raise self._error(
                "missing: negative needs release: on_maturity, or positives would enter the windows before negatives",
                "labels.missing",
                "labels.release",
            )

    def horizons(self) -> None:
        labels = self._model.labels
        if labels.horizons:
            self._distinct("labels.horizons", lambda horizon: horizon.seconds)
        for horizon in labels.horizons or ():
            if horizon.seconds > labels.wait:
                past = f"the horizon {shown(horizon.name)} in labels.horizons is past labels.wait"
                raise self._error(f"{past}; shorten it, or wait longer", "labels.horizons", "labels.wait")

    def gini_thresholds(self) -> None:
        amber, red = astuple(self._model.gini_thresholds)
        if amber > red:
            message = f"amber ({amber:g}) must not be above red ({red:g}); both are falls in Gini"
            raise self._error(message, "gini_thresholds.amber", "gini_thresholds.red")

    def _no_repeats(self, key: str, names: Sequence[str]) -> None:
        seen: dict[str, str] = {}
        for place, name in enumerate(names):
            if name.casefold() in seen:
                node = self._stated[key].node
                item = node.items()[place] if isinstance(node.content, list) else node
                raise item.error(f"{shown(name)} repeats {shown(seen[name.casefold()])}; keep one")
            seen[name.casefold()] = name

    def _distinct(self, name: str, meaning: Callable[[Any], Hashable]) -> None:
        if name not in self._stated:
            return
        values, node = self._stated[name]
        seen: dict[Hashable, str] = {}
        for value, item in zip(values, node.items(), strict=True):
            if meaning(value) in seen:
                raise item.error(f"{shown(item.text())} repeats {shown(seen[meaning(value)])}; keep one")
            seen[meaning(value)] = item.text()

    def _error(self, message: str, *names: str) -> ConfigError:
        """Blames the first of the keys that the model states itself, since `defaults` is sound alone."""
        return next(part[name] for part in (self._own, self._stated) for name in names if name in part).node.error(
            message
        )
