"""The reference of one model and segment, from its learning to the warnings about it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from aucsketch.drift.calibration import Calibration
from aucsketch.drift.fit import MIN_BLOCKS, Fit
from aucsketch.drift.goal import Goal
from aucsketch.drift.growth import floor_of
from aucsketch.drift.pooled import PooledLearner
from aucsketch.drift.reference import Learner, Reference, StatedLearner
from aucsketch.pairs import Pairs
from aucwatch.config.model import DAY, ModelSettings, ReferenceSpec
from aucwatch.monitor.changes import Buffer
from aucwatch.monitor.signals.records import Origin, ReferenceStatus
from aucwatch.monitor.warnings import doubt_about

Issued = Iterator[tuple[int, Reference]]
"""Each new reference, with the number of these pairs that came before it took effect."""


def goal_of(spec: ReferenceSpec) -> Goal:
    if spec.first_pairs is None and spec.first_seconds is None:
        return Goal()
    return Goal(spec.first_pairs or 0, 0, spec.first_seconds or 0.0)


def reference_goal(settings: ModelSettings) -> Goal:
    """A stated `first` is taken as it is."""
    goal = goal_of(settings.reference)
    return replace(goal, min_drop=settings.drift.min_drop) if goal == Goal() else goal


def _learn(
    take: Callable[..., tuple[int, Reference | None]],
    learner: Learner,
    standing: Reference | None,
    pairs: Pairs,
    settings: ModelSettings,
) -> Issued:
    """Drafts, and then the reference. If the scores go wrong after a draft, that draft is the reference."""
    done, goal, doubts = 0, reference_goal(settings), partial(doubt_about, settings=settings)
    while done < len(pairs) and (standing is None or standing.draft):
        used, found = take(pairs[done:], goal=goal, doubts=doubts)
        done += used
        if found := found or (standing and learner.doubt and replace(standing, draft=False)) or None:
            yield done, (standing := found)


class ReferenceState(Struct):
    origin: Origin = "learned"
    reference: Reference | None = None
    version: str | None = None
    """The version whose pairs the learner holds."""
    learner: Learner | None = None
    stated_learner: StatedLearner | None = None
    scale_of: str | None = None
    """The version that it was learned from."""
    grown: Fit | None = None
    """The fit with that version's calm blocks since. `reference` stays as it is, for all but `sequential` to read."""

    @property
    def growing(self) -> Fit | None:
        """What a new `sequential` starts to grow from. None for a reference that the user stated or supplied."""
        if self.learning or self.scale_of is None or not (self.reference and (fit := self.reference.fit)) or fit.stated:
            return None
        return self.grown or fit

    @property
    def learning(self) -> bool:
        reference = self.reference
        return reference is None or reference.draft or (self.origin == "stated" and reference.fit is None)

    def learn(self, pairs: Pairs, version: str, settings: ModelSettings) -> Issued:
        if version != self.version:
            # A stated AUC needs only blocks, and those of several versions serve together.
            stated = self.stated_learner and StatedLearner(fitter=self.stated_learner.fitter)
            self.start_over(version)
            self.stated_learner = stated
        if self.reference and not self.learning:
            self.version = None
            yield 0, self.reference
            return
        if self.reference and self.origin == "stated":
            self.stated_learner = self.stated_learner or StatedLearner()
            used, found = self.stated_learner.take(pairs, self.reference.auc, settings.weighted)
            issued = iter([(used, found)] if found else [])
        else:
            self.learner = self.learner or Learner(settings.weighted)
            issued = _learn(self.learner.take, self.learner, self.reference, pairs, settings)
        for used, reference in issued:
            self.reference, self.scale_of = reference, version
            yield used, reference
        if not self.learning:
            self.start_over(None)

    def buffers(self) -> list[Buffer]:
        return _samples(self.learner)

    def start_over(self, version: str | None) -> None:
        """A draft becomes the reference, so that the next version cannot set its own standard."""
        self.reference = self.reference and replace(self.reference, draft=False)
        self.version, self.learner, self.stated_learner = version, None, None

    def status(self, model: str, segment: str, settings: ModelSettings) -> ReferenceStatus:
        status = ReferenceStatus(model, segment, self.origin, 0.0 if self.learning else 1.0, None, None, [])
        if self.learner:
            status.progress = self.learner.progress(goal_of(settings.reference))
        if self.stated_learner:
            status.progress = self.stated_learner.progress()
        if self.origin == "learned" and settings.reference.file and (not segment or settings.classes):
            status.warnings.append(
                "reference.file lacks two pairs of each class that name this model or no model, "
                "so live traffic is used instead."
            )
        if obstacle := self.obstacle(settings):
            idle = "The AUC is not watched" if self.reference is None else "The sequential signal is off"
            status.warnings.append(f"{idle}: {obstacle}.")
        if (reference := self.reference) is None:
            return status

        status.auc, drift = reference.auc, settings.drift
        size = f"{reference.positives:,} positives and {reference.negatives:,} negatives"
        if fit := reference.fit:
            status.margin = fit.centre - floor_of(fit, self.growing, drift.min_drop, drift.dependence)
            goal = reference_goal(settings)
            # `auto` settles for fewer pairs on purpose, and goes on to narrow the margin.
            chosen = (
                self.origin == "learned" and goal.min_drop and reference.positives + reference.negatives < goal.pairs
            )
            if status.margin > drift.min_drop and not chosen:
                status.warnings.append(
                    f"The reference is too small or too uneven for min_drop {drift.min_drop:g}: with {size}, "
                    f"the sequential signal misses drops under {status.margin:.3f}. Give it more pairs."
                )
        elif not self.learning:
            status.warnings.append(
                f"The reference is too small, so the sequential signal is off: its {size} make fewer than "
                f"{MIN_BLOCKS} blocks with five of each class. Give it more pairs, with the classes mixed."
            )
        if reference.seconds is not None and reference.seconds < DAY:
            status.warnings.append(
                "The reference spans under a day of traffic, so a daily cycle could look like drift. "
                "Consider reference: {first: 7d}."
            )
        return status

    def obstacle(self, settings: ModelSettings) -> str | None:
        """Why more of the same traffic would never finish the learning."""
        if self.learning and settings.champion is not None and self.version != settings.champion:
            return f"it waits for labelled pairs of the champion, version {settings.champion!r}, and none has come"
        if self.learner and self.learner.first_time is None and settings.reference.first_seconds:
            return "reference.first is a span of time, and no pair has a time. Give the pairs times, or state a count"
        return self.learner.doubt if self.learner else None


class PooledReference(Struct):
    """That of a model as a whole. It branches off when a new version makes the ordinary one start over."""

    learner: PooledLearner | None
    versions: list[str]
    reference: Reference | None = None

    def learn(self, pairs: Pairs, version: str, settings: ModelSettings) -> Issued:
        if self.learner is None:
            return
        self.versions += [version] * (version not in self.versions)
        take = partial(self.learner.take, version=self.versions.index(version))
        for used, reference in _learn(take, self.learner.gathered, self.reference, pairs, settings):
            self.reference = reference
            yield used, reference
        if self.reference and not self.reference.draft:
            self.learner, self.versions = None, []

    def buffers(self) -> list[Buffer]:
        return _samples(self.learner.gathered if self.learner else None)


class OwnCalibration(Struct):
    """What the scores of a version mean, where the reference was made on another version's scale."""

    learner: Learner | None
    calibration: Calibration | None = None

    def learn(self, pairs: Pairs, settings: ModelSettings) -> int | None:
        goal = Goal(settings.reference.first_pairs, 0) if settings.reference.first_pairs else Goal()
        used, reference = self.learner.take(pairs, goal) if self.learner else (0, None)
        if reference is None:
            return None
        self.learner, self.calibration = None, reference.calibration
        return used - 1

    def buffers(self) -> list[Buffer]:
        return _samples(self.learner)


def reference_notices(statuses: Sequence[ReferenceStatus], multiclass: bool) -> Iterator[str]:
    """One model's warnings for a log: those of the whole stream or of each class. Segments are only counted."""
    places: dict[str, list[str]] = defaultdict(list)
    off = []
    for status in statuses:
        if multiclass or not status.segment:
            for warning in status.warnings:
                places[warning].append(status.segment)
        elif status.progress == 1 and status.margin is None:
            off.append(status.segment)
    for warning, classes in places.items():
        yield f"{', '.join(classes)}: {warning}" if multiclass else warning
    if off:
        fields = ", ".join(sorted({segment.partition("=")[0] for segment in off}))
        yield f"The sequential signal is off in {len(off):,} of the segments by {fields}, for too small a reference."


def _samples(learner: Learner | None) -> list[Buffer]:
    return [(learner.positive, "packed"), (learner.negative, "packed")] if learner else []
