"""One model's references: where they come from."""

from msgspec import Struct, field

from aucsketch.drift.reference import Reference
from aucwatch.config.model import ModelSettings, ReferenceSpec
from aucwatch.events import Batch
from aucwatch.signals.references.state import ReferenceState
from aucwatch.signals.references.version import ReferenceVersion
from aucwatch.streams.joined import binary_pairs_by_segment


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
        return Basis(settings.reference, from_file, settings.drift.enabled, *meaning)

    def states(self, settings: ModelSettings) -> dict[str, ReferenceState]:
        """Those that need no traffic. A stated AUC is the whole stream's: its segments and classes have their own."""
        if not self.enabled:
            return {}
        if self.spec.auc is not None and settings.classes is None:
            return {"": ReferenceState("stated", Reference(self.spec.auc))}
        return {segment: ReferenceState("file", reference) for segment, reference in self.from_file.items()}


class ModelState(Struct):
    basis: Basis
    source: ReferenceVersion = field(default_factory=ReferenceVersion)
    set_at: float = 0.0
    """When the reference was last put or deleted."""


def references_of(batch: Batch, settings: ModelSettings) -> dict[str, Reference]:
    """By segment, for those with two pairs of each class."""
    found = {
        segment: Reference.from_pairs(pairs.score, pairs.label, pairs.weight)
        for segment, pairs in binary_pairs_by_segment(batch, settings).items()
        if len(pairs)
    }
    return {segment: reference for segment, reference in found.items() if reference}
