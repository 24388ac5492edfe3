"""One model's references: where they come from."""

from msgspec import Struct, field
from msgspec.structs import replace

from aucsketch.drift.reference import Reference
from aucwatch.config.model import ModelSettings, ReferenceSpec
from aucwatch.events import Batch
from aucwatch.monitor.joined import binary_pairs_by_segment
from aucwatch.monitor.signals.references.state import ReferenceState
from aucwatch.monitor.signals.references.version import ReferenceVersion


def bare(reference: Reference) -> Reference:
    """Without the large parts, which a reference stored in format 1 also lacks."""
    return replace(reference, calibration=None, baseline=None)


class Basis(Struct, frozen=True):
    """All that the config says about a model's references. When it changes, they are made anew."""

    spec: ReferenceSpec
    from_file: dict[str, Reference]
    enabled: bool
    higher_score: str
    weighted: bool
    classes: tuple[str, ...] | None = None

    @staticmethod
    def of(settings: ModelSettings, from_file: dict[str, Reference]) -> "Basis":
        meaning = settings.higher_score, settings.weighted, settings.classes
        return Basis(
            settings.reference,
            {segment: bare(each) for segment, each in from_file.items()},
            settings.drift.enabled,
            *meaning,
        )

    def states(self, settings: ModelSettings, from_file: dict[str, Reference]) -> dict[str, ReferenceState]:
        """Those that need no traffic. A stated AUC is the whole stream's: its segments and classes have their own."""
        if not self.enabled:
            return {}
        if self.spec.auc is not None and settings.classes is None:
            return {"": ReferenceState("stated", Reference(self.spec.auc))}
        return {segment: ReferenceState("file", reference) for segment, reference in from_file.items()}


class ModelState(Struct):
    basis: Basis
    source: ReferenceVersion = field(default_factory=ReferenceVersion)
    set_at: float = 0.0
    """When the reference was last put or deleted."""
    first_version: str | None = None
    """Since the reference was set. One from a file is taken to be on this version's scale."""
    sole_version: str | None = None
    """The only version that has released pairs."""
    mixed: bool = False
    """More than one has."""
    cohorts_since: float = 0.0
    """`early` learns from the cohorts that start after this time."""


def references_of(batch: Batch, settings: ModelSettings) -> dict[str, Reference]:
    """By segment, for those with two pairs of each class."""
    found = {
        segment: Reference.from_pairs(pairs.score, pairs.label, pairs.weight)
        for segment, pairs in binary_pairs_by_segment(batch, settings).items()
        if len(pairs)
    }
    return {segment: reference for segment, reference in found.items() if reference}
