"""The reference of one model and segment, from its learning to the warnings about it."""

from msgspec import Struct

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


def goal_of(spec: ReferenceSpec) -> Goal:
    if spec.first_pairs is None and spec.first_seconds is None:
        return Goal()
    return Goal(spec.first_pairs or 0, 0, spec.first_seconds or 0.0)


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
        """What a new `sequential` starts to grow from. None for a reference that the user stated or supplied.

        None too for one from format 1, which did not store the version: an upgrade moves no floor.
        """
        if self.reference is None or self.origin != "learned" or self.scale_of is None:
            return None
        return self.grown or self.reference.fit

    @property
    def learning(self) -> bool:
        return self.reference is None or (self.origin == "stated" and self.reference.fit is None)

    def learn(self, pairs: Pairs, version: str, settings: ModelSettings) -> int | None:
        """If these pairs complete the reference, the row that did."""
        if version != self.version:
            # A stated AUC needs only blocks, and those of several versions serve together.
            stated = self.stated_learner and StatedLearner(fitter=self.stated_learner.fitter)
            self.start_over(version)
            self.stated_learner = stated
        if self.reference is None:
            self.learner = self.learner or Learner(settings.weighted)
            used, reference = self.learner.take(pairs, goal_of(settings.reference))
        else:
            self.stated_learner = self.stated_learner or StatedLearner()
            used, reference = self.stated_learner.take(pairs, self.reference.auc)
        if reference is None:
            return None
        self.reference, self.scale_of = reference, version
        self.start_over(None)
        return used - 1

    def buffers(self) -> list[Buffer]:
        return _samples(self.learner)

    def start_over(self, version: str | None) -> None:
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
            if status.margin > drift.min_drop:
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
        return None


class PooledReference(Struct):
    """That of a model as a whole. It branches off when a new version makes the ordinary one start over."""

    learner: PooledLearner | None
    versions: list[str]
    reference: Reference | None = None

    def learn(self, pairs: Pairs, version: str, settings: ModelSettings) -> int | None:
        if self.learner is None:
            return None
        self.versions += [version] * (version not in self.versions)
        used, self.reference = self.learner.take(pairs, self.versions.index(version), goal_of(settings.reference))
        if self.reference is None:
            return None
        self.learner, self.versions = None, []
        return used - 1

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


def _samples(learner: Learner | None) -> list[Buffer]:
    return [(learner.positive, "packed"), (learner.negative, "packed")] if learner else []
