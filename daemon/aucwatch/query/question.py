"""A question, read from texts and checked as far as it can be without the history."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, get_args

from aucsketch.cohorts.periods import Period
from aucwatch.config.spelling import spell_value
from aucwatch.config.values import parse_count, parse_duration, parse_number, shown
from aucwatch.decode import parse_time
from aucwatch.errors import ConfigError
from aucwatch.query.parameters import MARGIN, PARAMETERS, Given, Kind

MOST_FIELDS = 4
"""To group by."""
_MOST_LISTED = 20
_OFFSET_WITHOUT_PLUS = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d\Z)")
"""In a URL, a plus sign that nobody escaped arrives as a space."""


@dataclass(frozen=True, slots=True)
class Question:
    model: str | None = None
    version: str | None = None
    start: float | None = None
    end: float | None = None
    horizon: float | None = None
    where: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The empty value stands for rows that lack the field."""
    by: Period | None = None
    by_field: tuple[str, ...] = ()
    order: str | None = None
    limit: int | None = None
    format: str = "jsonl"
    candidate: str = ""
    baseline: str = ""
    margin: float = MARGIN

    @property
    def span(self) -> tuple[float, float]:
        return -math.inf if self.start is None else self.start, math.inf if self.end is None else self.end


def read_question(kind: Kind, given: Given, zone: str) -> Question:
    """Raises `ConfigError`, as everything here does for a question that cannot be answered as it stands."""
    known = {each.name: each for each in PARAMETERS[kind]}
    texts: dict[str, list[str]] = {}
    for name, text in given:
        if name not in known:
            raise unknown("parameter", name, known)
        if name in texts and not known[name].repeatable:
            raise ConfigError(f"{name} is given twice")
        texts.setdefault(name, []).append(text)
    if missing := [name for name, each in known.items() if each.required and name not in texts]:
        raise ConfigError(f"{missing[0]} is required: {known[missing[0]].help.lower().rstrip('.')}")

    values: dict[str, Any] = {}
    for name, own in texts.items():
        try:
            values[name] = _readers(zone)[name](own if known[name].repeatable else own[0])
        except (ConfigError, ValueError) as error:
            raise ConfigError(f"{name}: {error}") from None
    question = Question(**values)
    if question.start is not None and question.end is not None and question.end <= question.start:
        raise ConfigError(f"end {shown(texts['end'][0])} is not after start {shown(texts['start'][0])}")
    if kind == "gate" and question.candidate == question.baseline:
        raise ConfigError(f"candidate and baseline are both {shown(question.candidate)}; name two versions")
    return question


def unknown(what: str, name: str, known: Collection[str]) -> ConfigError:
    return ConfigError(f"there is no {what} {shown(name)}; {listed(known)}")


def listed(known: Collection[str]) -> str:
    more = f" and {len(known) - _MOST_LISTED:,} more" * (len(known) > _MOST_LISTED)
    names = ", ".join(map(shown, islice(known, _MOST_LISTED)))
    return f"there {'is' if len(known) == 1 else 'are'} {names or 'none'}{more}"


def _readers(zone: str) -> dict[str, Callable[[Any], object]]:
    def time(text: str) -> float:
        try:
            return parse_time(_OFFSET_WITHOUT_PLUS.sub(r"\1+", text), None, zone)
        except ValueError:
            raise ConfigError(f"{shown(text)} is not a time; write 2026-03-31 or 2026-03-31T18:00:00Z") from None

    return {
        "model": str,
        **dict.fromkeys(("version", "candidate", "baseline"), spell_value),
        **dict.fromkeys(("start", "end"), time),
        "horizon": parse_duration,
        "where": _conditions,
        "by": _one_of("period", *get_args(Period)),
        "by_field": _fields,
        "order": _one_of("order", "worst"),
        "limit": parse_count,
        "format": _one_of("format", "jsonl", "csv"),
        "margin": _margin,
    }


def _one_of(what: str, *choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text not in choices:
            raise unknown(what, text, choices)
        return text

    return read


def _conditions(texts: list[str]) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise ConfigError(f"{shown(text)} is not FIELD=VALUE, as in country=DE")
        found[name.strip()] = (*found.get(name.strip(), ()), spell_value(value))
    return found


def _fields(texts: list[str]) -> tuple[str, ...]:
    if len(names := tuple(dict.fromkeys(map(str.strip, texts)))) > MOST_FIELDS:
        raise ConfigError(f"at most {MOST_FIELDS} fields can be grouped by")
    return names


def _margin(text: str) -> float:
    if not 0 <= (margin := parse_number(text)) <= 0.5:
        raise ConfigError(f"{shown(text)} is not between 0 and 0.5")
    return margin
