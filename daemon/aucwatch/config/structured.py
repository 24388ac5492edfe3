"""The values that have parts, such as a segment with its bins, each with the kind that reads it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct

from aucsketch.figures import Scorecard
from aucwatch.config.document import Node
from aucwatch.config.kinds import (
    NUMBER,
    PATH,
    POSITIVE,
    SOME_TIME,
    SPAN,
    TEXT,
    Key,
    Kind,
    choice,
    distinct,
    fraction,
    is_auto,
    named,
    optional,
    plain,
    scalar,
    section,
    several,
    then,
)
from aucwatch.config.values import (
    DAY,
    HOUR,
    MINUTE,
    parse_window,
    shown,
)

EVENT_FIELDS = ("score", "label", "id", "model", "version", "time", "weight")
OPTIONAL_FIELDS = ("replace", "predicted", "label_time")
"""Fields of an event too, unless a segment has the name."""
_UNITS = (("d", DAY), ("h", HOUR), ("m", MINUTE))


class Horizon(Struct, frozen=True):
    """An age at which cohorts are compared."""

    name: str
    seconds: float

    @staticmethod
    def of(seconds: float) -> "Horizon":
        """Named in the largest unit that divides it."""
        unit, length = next((unit for unit in _UNITS if seconds % unit[1] == 0), ("s", 1.0))
        return Horizon(f"{seconds / length:.12g}{unit}", seconds)


def horizons(most: int | None = None) -> Kind:
    horizon = Kind(lambda node: Horizon(node.text().strip(), SOME_TIME.read(node)), SOME_TIME.schema)
    return distinct(several(horizon, most=most), attrgetter("name"), attrgetter("seconds"))


class ReferenceSpec(Struct, frozen=True):
    """At most one field is set. None of them is `auto`."""

    first_pairs: int | None = None
    first_seconds: float | None = None
    file: str | None = None
    auc: float | None = None


_REFERENCE = section(
    {
        "first": Key(SPAN, None, "Learn it from a stream's first pairs: a count, or a duration."),
        "file": Key(PATH, None, "A file of pairs, such as the validation set."),
        "auc": Key(fraction(1), None, "The AUC that is expected."),
    }
)
_ONE_REFERENCE = _REFERENCE.schema | {"type": "object", "minProperties": 1, "maxProperties": 1}


def _reference(node: Node) -> ReferenceSpec:
    if is_auto(node):
        return ReferenceSpec()
    if not isinstance(node.content, dict) or len(stated := plain(_REFERENCE.read(node))) != 1:
        raise node.error("write just one of auto, {first: 50000}, {first: 7d}, {file: validation.csv} and {auc: 0.85}")
    pairs, seconds = stated.get("first", (None, None))
    return ReferenceSpec(pairs, seconds, str(stated["file"]) if "file" in stated else None, stated.get("auc"))


REFERENCE = Kind(_reference, {"anyOf": [{"const": "auto"}, _ONE_REFERENCE]})


def _user_fields(
    kind: Kind, what: str, name_of: Callable[[Any], str] = str, taken: Sequence[str] = OPTIONAL_FIELDS
) -> Kind:
    """A list of the user's fields."""

    def read(node: Node) -> Any:
        for name in map(name_of, found := kind.read(node)):
            if name.casefold() in EVENT_FIELDS or name in taken:
                fix = "name another, or rename yours with `fields`"
                raise node.error(f"takes none of an event's own fields, so {shown(name)} cannot be {what}; {fix}")
            if not name.strip() or "=" in name or "," in name:
                raise node.error(f"{shown(name)} is not a field's name; list names, as in [country, app]")
        return found

    return distinct(Kind(read, kind.schema), name_of, lambda each: name_of(each).casefold())


class Feature(Struct, frozen=True):
    name: str
    kind: Literal["numeric", "category"] | None = None
    """None: its values show which."""


_FEATURE_NAMES = several(TEXT)
_FEATURE_KINDS = named(optional(choice("numeric", "category", "auto")))


def _features(node: Node) -> Iterable[Feature]:
    if isinstance(node.content, dict):
        return [Feature(name, None if kind == "auto" else kind) for name, kind in _FEATURE_KINDS.read(node).items()]
    return list(map(Feature, _FEATURE_NAMES.read(node)))


FEATURES = _user_fields(
    Kind(_features, {"anyOf": [_FEATURE_NAMES.schema, _FEATURE_KINDS.schema]}), "a feature", attrgetter("name")
)


class Bins(Struct, frozen=True):
    """How a numeric segment is cut. Edges ascend, and each belongs to the bin above it."""

    field: str
    edges: tuple[float, ...]

    @property
    def names(self) -> list[str]:
        edges = [repr(edge + 0.0).removesuffix(".0") for edge in self.edges]
        return [f"<{edges[0]}", *(f"{low} to <{high}" for low, high in pairwise(edges)), f">={edges[-1]}"]


_BINNED = section(
    {
        "field": Key(TEXT, None, "A field that holds a number."),
        "bins": Key(several(NUMBER, 1, 100), None, "Ascending edges. Each belongs to the bin above it."),
    },
    required=("field", "bins"),
)


def _segment(node: Node) -> str | Bins:
    if not isinstance(node.content, dict):
        return node.text()
    stated = _BINNED.read(node)
    edges, place = stated["bins"]
    if any(low >= high for low, high in pairwise(edges)):
        raise place.error("the edges must ascend, as in [100, 1000], with no comma between thousands")
    return Bins(stated["field"].value, edges)


def segment_field(segment: str | Bins) -> str:
    return segment.field if isinstance(segment, Bins) else segment


def _segments(node: Node) -> Any:
    return (_segment(node),) if isinstance(node.content, dict) else _SEGMENT_LIST.read(node)


_SEGMENT_LIST = several(Kind(_segment, {"anyOf": [TEXT.schema, _BINNED.schema]}))
SEGMENTS = _user_fields(Kind(_segments, _SEGMENT_LIST.schema), "a segment", segment_field, taken=())
"""The loader parts them into `segments` and `bins`."""
TAGS = _user_fields(several(TEXT), "a tag")
GROUP = then(_user_fields(then(TEXT, lambda name: [name]), "the group"), lambda names: names[0])
_WINDOW = scalar(lambda text: parse_window(text, allow_all=True), "integer", "string", minimum=2)
WINDOWS = distinct(several(_WINDOW, 1), attrgetter("name"), attrgetter("pairs", "seconds"))
_SCALE = section(
    {
        "points": Key(NUMBER, None, "The score at which the odds are `odds`."),
        "odds": Key(POSITIVE, None, "Negatives for each positive, at `points`."),
        "pdo": Key(POSITIVE, None, "The points that double the odds."),
    },
    required=("points", "odds", "pdo"),
)


SCORECARD = then(_SCALE, lambda stated: Scorecard(**plain(stated)))
