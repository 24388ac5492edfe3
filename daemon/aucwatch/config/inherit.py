"""One model's settings from what is stated for it and in `defaults`, and the contradictions that they can hold."""

from collections.abc import Callable, Hashable
from typing import Any

from msgspec.structs import replace

from aucwatch.config.keys import EVENT_FIELDS
from aucwatch.config.kinds import Section, parsed, plain
from aucwatch.config.model import Drift, Labels, ModelSettings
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
    labels = Labels(**plain(stated, "labels."))
    model = ModelSettings(
        **plain(stated), labels=replace(labels, grace=min(labels.grace, labels.wait)), drift=_drift(stated)
    )
    check = _Check(model, stated, own)
    check.windows(replay)
    check.segments()
    check.classes()
    check.spellings()
    check.maturity()
    return replace(model, windows=(*model.windows, ALL)) if replay and "windows" not in stated else model


def _drift(stated: Section) -> Drift:
    values = plain(stated, "drift.")
    pairs, seconds = values.pop("false_alarm_every", (None, None))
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
        self._distinct("segments", str.casefold)
        for name in self._model.segments:
            if name.casefold() in EVENT_FIELDS:
                raise self._error(f"{shown(name)} is one of an event's own fields; name another field", "segments")
            if "=" in name or "," in name:
                raise self._error(f"{shown(name)} is not a field's name; list names, as in [country, app]", "segments")
            if name == "class" and self._model.classes:
                fix = "give the field another name with `fields`"
                raise self._error(f"the segment 'class' is taken by a model's classes; {fix}", "segments", "classes")

    def classes(self) -> None:
        model = self._model
        if model.classes is None:
            return
        self._distinct("classes", spelling)
        binary_only = {
            "positive_label": ("positive_label" in self._stated, "remove it and negative_label"),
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
        if self._model.labels.missing == "negative" and self._model.labels.release != "on_maturity":
            raise self._error(
                "missing: negative needs release: on_maturity, or positives would enter the windows before negatives",
                "labels.missing",
                "labels.release",
            )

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
