"""The episodes of a model that overlap are one incident: several signals, streams and segments see one fault."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from msgspec import to_builtins

from aucwatch.monitor.signals.episodes import Episode, episodes_of
from aucwatch.monitor.signals.records import DriftEvent

FALLS = ("sequential", "early", "level")
"""The signals that have seen the AUC fall. Those whose onset is most exact come first."""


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

    def as_json(self) -> dict[str, Any]:
        lead, fires = self.lead, [episode.fire for episode in self.episodes]
        summary: dict[str, Any] = to_builtins(lead)
        del summary["kind"]
        return summary | {
            "first_fired": fires[0].time,
            "cleared": self.ended and self.ended.time,
            "open": self.ended is None,
            "signals": list(dict.fromkeys(fire.signal for fire in fires)),
            "features": to_builtins(next((fire.features for fire in [lead, *reversed(fires)] if fire.features), [])),
            "episodes": len(fires),
        }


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
