"""The episodes of a model that overlap are one incident: several signals, streams and segments see one fault."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from msgspec import to_builtins

from aucwatch.signals.episodes import Episode, episodes_of
from aucwatch.signals.records import DriftEvent

FALLS = ("sequential", "early", "level")
"""The signals that have seen the AUC fall. Those whose onset is most exact come first."""


@dataclass
class Incident:
    episodes: list[Episode] = field(default_factory=list)
    ended: DriftEvent | None = None
    """The last clear of its falls or, if it has none, of its other episodes."""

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
    latest: dict[str, tuple[Incident, set[tuple[str, ...]]]] = {}
    for event in events:
        incident, still_open = latest.get(event.model) or (None, set[tuple[str, ...]]())
        if event.kind == "fire" and id(event) in episodes:
            if incident is None or (incident.ended and not _began_before(event, incident)):
                found.append(incident := Incident())
                latest[event.model] = incident, (still_open := set())
            incident.episodes.append(episodes[id(event)])
            incident.ended = None
            still_open.add(event.source)
        elif incident and event.source in still_open:
            still_open.remove(event.source)
            last_fall = event.signal in FALLS and not any(source[3] in FALLS for source in still_open)
            if not incident.ended and (last_fall or not still_open):
                incident.ended = event
    return found


def _began_before(fire: DriftEvent, incident: Incident) -> bool:
    """The onsets of the other signals are only the starts of windows."""
    own = [each.clear for each in incident.episodes if each.clear and each.fire.source == fire.source]
    return fire.signal == "sequential" and any((fire.onset_event or fire.event) < clear.event for clear in own)
