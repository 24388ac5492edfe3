"""One model's references: where they come from, and which of its pairs teach them."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct, field

from aucsketch.drift.reference import Reference
from aucwatch.config.model import ModelSettings, ReferenceSpec
from aucwatch.events import Batch
from aucwatch.signals.standard import Standard
from aucwatch.signals.teaching import Teaching, Term
from aucwatch.streams.joined import binary_pairs_by_segment
from aucwatch.streams.stream import StreamUpdate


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

    def standards(self, settings: ModelSettings) -> dict[str, Standard]:
        """Those that need no traffic. A stated AUC is the whole stream's: its segments and classes have their own."""
        if not self.enabled:
            return {}
        if self.spec.auc is not None and settings.classes is None:
            return {"": Standard("stated", Reference(self.spec.auc))}
        return {segment: Standard("file", reference) for segment, reference in self.from_file.items()}


class ModelState(Struct):
    basis: Basis
    teaching: Teaching = field(default_factory=Teaching)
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


def teach(
    state: ModelState, standards: Mapping[str, Standard], updates: Sequence[StreamUpdate], settings: ModelSettings
) -> Iterator[tuple[str, int | None]]:
    """Give a step's pairs to the learners. Yields each segment taught, with the row if one completed its reference."""
    full = {update.stream.key.version: update for update in updates if has_all_rows(update)}
    terms = list(state.teaching.terms(full))
    if settings.champion is not None:
        terms = [Term(settings.champion, 0, float("inf"))]
    for term in terms:
        for update in updates:
            _, version, segment = update.stream.key
            if version == term.version and standards[segment].learning:
                start, stop = update.pair_order.searchsorted([term.start, term.stop])
                if start < stop:
                    row = standards[segment].learn(update.pairs[start:stop], version, settings)
                    yield segment, None if row is None else int(update.pair_order[start + row])


def has_all_rows(update: StreamUpdate) -> bool:
    """A whole stream has every row of its version, and so has each class of a multiclass model."""
    return not update.stream.key.segment or update.stream.settings.classes is not None
