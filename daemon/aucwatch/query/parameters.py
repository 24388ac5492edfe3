"""What each kind of question takes. The routes' parameters, the commands' flags and the keywords are made from this."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Kind = Literal["query", "pairs", "slices", "gate"]
Given = list[tuple[str, str]]
"""Names and texts, as in a URL."""

MARGIN = 0.02


class Parameter(NamedTuple):
    name: str
    metavar: str
    help: str
    repeatable: bool = False
    required: bool = False


FILTERS = (
    Parameter("model", "NAME", "The model. Required where there are several."),
    Parameter("version", "NAME", "Only this version. Default: all, each ranked within itself."),
    Parameter("start", "TIME", "Only predictions made from this time on."),
    Parameter("end", "TIME", "Only predictions made before this time."),
    Parameter("horizon", "DURATION", "Count only labels that came within this long. Default: a stated labels.wait."),
    Parameter("where", "FIELD=VALUE", "Only this value of a segment field or tag, or bin of a feature.", True),
)

PARAMETERS: Mapping[Kind, tuple[Parameter, ...]] = {
    "query": (
        *FILTERS,
        Parameter("by", "PERIOD", "A row for each hour, day, week, month, quarter, half or year."),
        Parameter("by_field", "FIELD", "A row for each value of this field, or for each version.", True),
    ),
    "pairs": (
        *FILTERS,
        Parameter("order", "worst", "The worst-ranked positives first. Default: as they came."),
        Parameter("limit", "COUNT", "At most this many rows."),
        Parameter("format", "FORMAT", "jsonl (the default) or csv. The command also writes parquet."),
    ),
    "slices": FILTERS,
    "gate": (
        Parameter("candidate", "VERSION", "The version to be promoted.", required=True),
        Parameter("baseline", "VERSION", "The version that it would replace.", required=True),
        Parameter("margin", "AUC", f"How much worse the candidate may be. Default: {MARGIN}."),
        *(each for each in FILTERS if each.name != "version"),
    ),
}
