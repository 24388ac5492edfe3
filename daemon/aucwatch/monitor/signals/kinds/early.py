"""`early`: the positives of young cohorts rank lower than the reference's did at the same age."""

from msgspec import Struct, field

from aucsketch.cohorts.cohort import Cohort
from aucsketch.drift.early import Early
from aucsketch.drift.early_projection import Projection
from aucwatch.config.model import ModelSettings
from aucwatch.monitor.signals.kinds.protocol import Signal
from aucwatch.monitor.signals.records import DriftEvent, Unarmed
from aucwatch.monitor.signals.references.state import goal_of
from aucwatch.monitor.signals.step import Context, Counters
from aucwatch.monitor.signals.timeline import rfc3339
from aucwatch.monitor.stream import StreamKey
from aucwatch.monitor.warnings import standing_signs

_NO_COHORT = Unarmed("it has no cohort yet")


class EarlyState(Struct):
    detector: Early = field(default_factory=Early)
    unarmed: Unarmed | None = _NO_COHORT
    projection: Projection | None = None

    @property
    def firing(self) -> bool:
        return self.detector.firing


def judged_cohorts(key: StreamKey, context: Context) -> list[Cohort]:
    """Those that have all their events, and only the champion's if there is one."""
    champion = context.catalog.settings.of(key.model).champion
    held = [] if context.absent_champion(key.model) else context.cohorts.of(key.model, key.segment)
    return [each.cohort for each in held if champion in (None, each.cohort.version) and not each.left_out]


def _wrong_scores(model: str, cohorts: list[Cohort], context: Context) -> str | None:
    """Why no reference is to be learned from these cohorts, if the latest one's version has a warning."""
    version = context.catalog.version(model, cohorts[-1].version)
    signs = version and standing_signs(version, context.catalog.streams[StreamKey(model, version.name, "")])
    return signs[0].cause if signs else None


class EarlySignal(Signal[EarlyState]):
    name, state_type, counts_scores, needs_reference = "early", EarlyState, True, False

    def enabled(self, key: StreamKey, settings: ModelSettings) -> bool:
        return settings.watches_early

    def look(
        self, state: EarlyState | None, key: StreamKey, context: Context
    ) -> tuple[EarlyState | None, list[DriftEvent]]:
        settings, now = context.catalog.settings.of(key.model), context.now
        cohorts, wait, drift = judged_cohorts(key, context), settings.labels.wait, settings.drift
        if not (sizes := [(each.start, profile.predictions) for each in cohorts if (profile := each.profile(wait))]):
            if state is None:
                return None, []
            # The reference is kept, for a champion that comes back.
            state.projection, state.unarmed = None, _NO_COHORT
            cleared = state.detector.clear()
            return state, [DriftEvent(*key, self.name, "clear", 0, rfc3339(now), None)] if cleared else []
        state = state or EarlyState(Early(context.references.models.states[key.model,].cohorts_since))
        if state.detector.reference is None and (cause := _wrong_scores(key.model, cohorts, context)):
            state.unarmed = Unarmed(cause)
            return state, []
        scored, budget = sum(size for _, size in sizes), drift.false_alarm_seconds
        if drift.false_alarm_pairs:
            budget = drift.false_alarm_pairs * (cohorts[-1].end - cohorts[0].start) / max(scored, 1)
        shares = len(context.cohorts.keys[key.model]) if key.segment else 1
        look = state.detector.look(cohorts, now, wait, goal_of(settings.reference), drift.min_drop, budget * shares)
        state.projection = None if settings.labels.undecided else look.projection
        state.unarmed = Unarmed.until(look.unarmed.reason, look.unarmed.ready_at) if look.unarmed else None
        if (change := look.change) is None:
            return state, []
        event = DriftEvent(
            *key, self.name, change.kind, scored, rfc3339(now), None, drop=change.drop, versions=change.versions
        )
        if change.onset is not None:
            event.onset_event = 1 + sum(size for start, size in sizes if start < change.onset)
            event.onset_time = event.onset_scored_time = rfc3339(change.onset)
        return state, [event]

    def why_unarmed(self, state: EarlyState | None, key: StreamKey, context: Context) -> Unarmed | None:
        return context.absent_champion(key.model) or (state.unarmed if state else _NO_COHORT)

    def cleared(self, state: EarlyState, counters: Counters, now: float) -> EarlyState:
        state.detector.reset(now)
        return state
