"""The kinds of the keys whose values have parts: horizons, features, segments, a scorecard and `fields`."""

from itertools import pairwise

from aucsketch.figures import Scorecard
from aucwatch.config.document import Node
from aucwatch.config.kinds import (
    DURATION,
    NUMBER,
    TEXT,
    Key,
    Kind,
    above_zero,
    choice,
    named,
    optional,
    plain,
    section,
    several,
)
from aucwatch.config.model import Bins, Feature, Horizon

MOST_FEATURES = 64
_MOST_HORIZONS = 16
_MOST_EDGES = 100


def is_auto(node: Node) -> bool:
    return isinstance(node.content, str) and node.content.lower() == "auto"


def or_auto(kind: Kind) -> Kind:
    """`auto` is read as None."""
    return Kind(lambda node: None if is_auto(node) else kind.read(node), {"anyOf": [{"const": "auto"}, kind.schema]})


def _positive(node: Node) -> float:
    value: float = NUMBER.read(node)
    if value <= 0:
        raise node.error("must be above zero")
    return value


POSITIVE = Kind(_positive, NUMBER.schema | {"exclusiveMinimum": 0})

_AGE = above_zero(DURATION)
_HORIZON = Kind(lambda node: Horizon(node.text().strip(), _AGE.read(node)), _AGE.schema)
HORIZONS = or_auto(several(_HORIZON, most=_MOST_HORIZONS))

_FEATURE_NAMES = several(TEXT)
_FEATURE_KINDS = named(optional(choice("numeric", "category", "auto")))


def _features(node: Node) -> tuple[Feature, ...]:
    if isinstance(node.content, dict):
        features = [Feature(name, None if kind == "auto" else kind) for name, kind in _FEATURE_KINDS.read(node).items()]
    else:
        features = list(map(Feature, _FEATURE_NAMES.read(node)))
    if len(features) > MOST_FEATURES:
        raise node.error(f"lists {len(features):,} features; the most is {MOST_FEATURES}")
    return tuple(features)


FEATURES = Kind(_features, {"anyOf": [_FEATURE_NAMES.schema, _FEATURE_KINDS.schema]})

_BINNED = section(
    {
        "field": Key(TEXT, None, "A field that holds a number."),
        "bins": Key(several(NUMBER, 1, _MOST_EDGES), None, "Ascending edges. Each belongs to the bin above it."),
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


_SEGMENT_LIST = several(Kind(_segment, {"anyOf": [TEXT.schema, _BINNED.schema]}))
SEGMENTS = Kind(
    lambda node: (_segment(node),) if isinstance(node.content, dict) else _SEGMENT_LIST.read(node), _SEGMENT_LIST.schema
)

_SCALE = section(
    {
        "points": Key(NUMBER, None, "The score at which the odds are `odds`."),
        "odds": Key(POSITIVE, None, "Negatives for each positive, at `points`."),
        "pdo": Key(POSITIVE, None, "The points that double the odds."),
    },
    required=("points", "odds", "pdo"),
)
SCORECARD = optional(Kind(lambda node: Scorecard(**plain(_SCALE.read(node))), _SCALE.schema))

_NAMES = several(TEXT, 1)


def _fields(node: Node) -> dict[str, tuple[str, ...]]:
    fields = {}
    for ours, entry in node.entries().items():
        listed = ours in ("id", "score") and isinstance(entry.content, list)
        fields[ours] = names = _NAMES.read(entry) if listed else (entry.text(),)
        if len(set(names)) < len(names):
            raise entry.error("names a field twice; keep one")
    return fields


FIELDS = Kind(_fields, named(TEXT).schema | {"properties": dict.fromkeys(("id", "score"), _NAMES.schema)})
