"""The rules of a wait, and when it is over."""

from aucwatch.clock import Clock
from aucwatch.config.model import Labels, Settings
from aucwatch.history.entries import REMEMBERED, Entry
from aucwatch.monitor.joined import NO_OUTCOME


def label_rules(settings: Settings, model: str | None) -> Labels:
    """A label that names no model may be for any, so it gets the most generous of their rules."""
    if model is not None:
        return settings.of(model).labels
    every = [model.labels for model in settings.every_model]
    return Labels(
        wait=max(rules.wait for rules in every),
        release="on_maturity" if any(rules.release == "on_maturity" for rules in every) else "on_label",
        grace=max(rules.grace for rules in every),
        sample=max(rules.sample for rules in every),
        correct_for=max(rules.correct_for for rules in every),
    )


def outcome_if_missing(rules: Labels) -> int:
    return 0 if rules.missing == "negative" else NO_OUTCOME


def is_over(entry: Entry, state: int, rules: Labels, clock: Clock, moment: float) -> bool:
    """Whether an event that arrives at `moment` is too late for the entry. The last instant still counts."""
    end = entry.time + rules.wait
    if moment <= end or clock.watermark <= end:
        return False
    read = min(moment, clock.caught_up)
    # A restart prolongs the waits that it finds, and reopens none.
    return read > entry.arrival + rules.grace and (state == REMEMBERED or read > clock.started + rules.grace)
