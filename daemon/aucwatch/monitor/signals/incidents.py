"""The episodes of a model that overlap are one incident: several signals, streams and segments see one fault.

What is said of an incident is worded here, for the page, the terminal and the alerts alike.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from msgspec import to_builtins

from aucsketch.drift.cause import Culprit
from aucsketch.features.findings import Cause
from aucwatch.monitor.signals.episodes import Episode, episodes_of
from aucwatch.monitor.signals.records import DriftEvent
from aucwatch.monitor.stream import ALL_VERSIONS

FALLS = ("sequential", "early", "level")
"""The signals that have seen the AUC fall. Those whose onset is most exact come first."""
BEYOND_THE_MIX = 0.05
"""A fall that grows this much past what the mix explained may have a second cause."""

_CULPRITS = {
    "version": "It {began} with {version}.",
    "model": "The scores no longer mean what they did: suspect an input, the labels, or a change in behaviour.",
    "mix": "It began with the mix of cases: the scores past a cut-off stopped coming, and the rest ranked as expected.",
    "either": "It could be the model or the mix of cases: a broken input and a new cut-off can both do this.",
    None: "The scores and labels do not show its cause.",
}
_SHIFTS = {"scores": "Scores shifted", "expected": "Expected AUC fell", "features": "Features changed"}
_CHANGES = {
    "missing": ("is missing more or less often", "missing in {:.0%} of rows before, {:.0%} after"),
    "new_category": ("has a new category", "unknown categories in {:.0%} of rows before, {:.0%} after"),
    "scale": ("changed its scale", "typical size {:.4g} before, {:.4g} after"),
    "distribution": ("changed its distribution", "PSI {:.2f} before, {:.2f} after"),
    "relationship": ("follows the other features less", "correlation with another {:.2f} before, {:.2f} after"),
    "own_auc": ("predicts the label less well", "its own AUC {:.3f} before, {:.3f} after"),
}
"""What happened to a feature, and its figures."""


@dataclass
class Incident:
    episodes: list[Episode] = field(default_factory=list)
    ended: DriftEvent | None = None
    """The last clear of its falls or, if it has none, of its other episodes."""
    firing: dict[tuple[str, ...], DriftEvent] = field(default_factory=dict)

    def is_over_for(self, fire: DriftEvent) -> bool:
        """A segment that gets no more pairs never clears, and must not draw the model's later falls into this one."""
        fell = any(_is_whole_fall(episode.fire) for episode in self.episodes)
        recovered = fell and not any(map(_is_whole_fall, self.firing.values()))
        return self.ended is not None or (recovered and fire.signal in FALLS)

    @property
    def lead(self) -> DriftEvent:
        """The fire that says most: of a whole stream before a segment's, and of a fall before a shift."""
        return min(
            (episode.fire for episode in self.episodes),
            key=lambda fire: (fire.signal not in FALLS, bool(fire.segment), (*FALLS, fire.signal).index(fire.signal)),
        )

    @property
    def _alike(self) -> list[DriftEvent]:
        """The lead, and then the fires that measure the same thing in any version."""
        lead = self.lead
        signals = FALLS if lead.signal in FALLS else (lead.signal,)
        fires = (each.fire for each in self.episodes if each.fire is not lead)
        return [lead, *(fire for fire in fires if fire.signal in signals and fire.segment == lead.segment)]

    @property
    def deepest_drop(self) -> float | None:
        """Of the estimates at the fires only the lead's counts: each overstates, and the largest of many would most."""
        confirmed = (fire.confirmed_drop or 0.0 for fire in self._alike)
        return None if (drop := self.lead.drop) is None else max(drop, *confirmed)

    @property
    def _explained(self) -> DriftEvent:
        """The first fire to have found a cause."""
        lead = self.lead
        return next((fire for fire in self._alike if fire.cause and (fire is lead or fire.signal != "level")), lead)

    @property
    def cause(self) -> Culprit | None:
        fire, deepest = self._explained, self.deepest_drop or 0.0
        outgrown = deepest > max(fire.drop or 0.0, (fire.drop_from_mix or 0.0) + BEYOND_THE_MIX)
        return "either" if fire.cause == "mix" and outgrown else fire.cause

    @property
    def features(self) -> list[Cause]:
        fires = [self.lead, *(episode.fire for episode in reversed(self.episodes))]
        return next((fire.features for fire in fires if fire.features), [])

    @property
    def title(self) -> str:
        lead, drop = self.lead, self.deepest_drop
        fire = next((each for each in self._alike if drop and each.confirmed_drop == drop), lead)
        elsewhere = fire.version not in (lead.version, ALL_VERSIONS, "")
        return size_of(lead, drop) + f" in version {fire.version}" * elsewhere

    @property
    def explanation(self) -> str:
        if self.lead.signal not in FALLS:
            return "No signal has seen the AUC itself fall."
        fire = self._explained
        name = fire.versions[0] if fire.versions else fire.version
        began = "seems to have begun" if fire.signal == "early" else "began"
        version = f"version {name}" if name else "the version that has no name"
        return _CULPRITS[self.cause].format(began=began, version=version)

    def briefing(self, segments: Collection[str]) -> str:
        """For somebody who was paged. As the label of a series, it has no figure that moves and no tag's value."""
        lead, sentences = self.lead, []
        if lead.signal in FALLS:
            sentences.append(self.explanation)
            # The onset of `level` is only the start of its window.
            if lead.signal != "level" and (time := lead.onset_scored_time):
                sentences.append(f"The first affected predictions were made about {time[:10]} {time[11:16]} UTC.")
            if lead.versions and lead.versions[0] and self.cause != "version":
                sentences.append(f"It shows most in version {lead.versions[0]}.")
            where = lead.slices[0].where if lead.slices else {}
            if hidden := [field for field in where if field not in (*segments, "version")]:
                parts = [f"{field} is {value or 'missing'}" for field, value in where.items() if field not in hidden]
                parts += [f"{field} has one value" for field in hidden]
                sentences.append(f"It fell most where {' and '.join(parts)}; the status page says which.")
            elif lead.slices_summary and list(where) != ["version"]:  # A version has been named already.
                sentences.append(lead.slices_summary)
        sentences += [f"The feature {each.feature} {_CHANGES[each.change][0]}." for each in self.features[:1]]
        return " ".join(sentences)

    def as_json(self) -> dict[str, Any]:
        summary: dict[str, Any] = to_builtins(self.lead)
        del summary["kind"], summary["confirmed_drop"]
        return summary | {
            "first_fired": self.episodes[0].fire.time,
            "cleared": self.ended and self.ended.time,
            "open": self.ended is None,
            "signals": list(dict.fromkeys(episode.fire.signal for episode in self.episodes)),
            "features": to_builtins(self.features),
            "episodes": len(self.episodes),
            "deepest_drop": self.deepest_drop,
            "cause": self.cause,
            "drop_from_mix": None if self.cause == "either" else self.lead.drop_from_mix,
            "title": self.title,
            "explanation": self.explanation,
        }


def size_of(fire: DriftEvent, drop: float | None) -> str:
    size = "" if drop is None else f" by {drop:.3f}"
    return f"{_SHIFTS.get(fire.signal, 'AUC fell')}{size}{'' if fire.psi is None else f', PSI {fire.psi:.2f}'}"


def figures_of(suspect: Cause) -> str:
    return _CHANGES[suspect.change][1].format(suspect.before, suspect.after)


def incidents_of(events: Iterable[DriftEvent]) -> list[Incident]:
    """Both are oldest first. A lasting shift of the scores does not keep an incident open once its AUC recovers."""
    events = list(events)
    episodes = {id(event): each for each in episodes_of(events) for event in (each.fire, each.clear)}
    found: list[Incident] = []
    latest: dict[str, Incident] = {}
    owners: dict[tuple[str, ...], Incident] = {}
    for event in events:
        if event.kind == "fire" and id(event) in episodes:
            incident = latest.get(event.model)
            if incident is None or (incident.is_over_for(event) and not _began_before(event, incident)):
                found.append(incident := Incident())
            incident.episodes.append(episodes[id(event)])
            incident.ended, incident.firing[event.source] = None, event
            latest[event.model] = owners[event.source] = incident
        elif incident := owners.pop(event.source, None):
            del incident.firing[event.source]
            last_fall = event.signal in FALLS and not any(fire.signal in FALLS for fire in incident.firing.values())
            if not incident.ended and (last_fall or not incident.firing):
                incident.ended = event
    return found


def _is_whole_fall(fire: DriftEvent) -> bool:
    return fire.signal in FALLS and not fire.segment


def _began_before(fire: DriftEvent, incident: Incident) -> bool:
    """The onsets of the other signals are only the starts of windows."""
    own = [each.clear for each in incident.episodes if each.clear and each.fire.source == fire.source]
    return fire.signal == "sequential" and any((fire.onset_event or fire.event) < clear.event for clear in own)
