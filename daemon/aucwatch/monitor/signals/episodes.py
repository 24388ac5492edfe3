"""The latest fires and clears, and how they pair up into episodes."""

from collections.abc import Iterable, MutableMapping
from operator import itemgetter

from msgspec import Struct

from aucwatch.monitor.changes import ChangeTracker
from aucwatch.monitor.signals.records import DriftEvent
from aucwatch.monitor.signals.timeline import rfc3339

KEPT = 1000


class ModelEvents(Struct):
    """Events are numbered across models. Segments have their own list, so they cannot crowd out the whole streams."""

    whole: list[tuple[int, DriftEvent]] = []
    segments: list[tuple[int, DriftEvent]] = []


class EpisodeLog:
    def __init__(self, saved: MutableMapping[str, bytes]) -> None:
        self.keeps_all = False
        self.by_model = ChangeTracker("history", ModelEvents, saved)
        self._last_number = max(map(itemgetter(0), self._numbered()), default=0)

    def add(self, event: DriftEvent) -> None:
        own = self.by_model.states.get((event.model,)) or ModelEvents()
        self.by_model.put((event.model,), own)
        self._last_number += 1
        if event.kind == "clear":
            self.deepen(event.source, event.drop)
            event.drop = None
            if fire := self.open_fire(event.source):
                fire.psi, event.psi, event.event = event.psi or fire.psi, None, max(event.event, fire.event)
        elif event.signal == "level" and (earlier := self.open_fire((*event.source[:3], "sequential"))):
            # A window may hold many pairs from before the fall, and `sequential` knows which are from after.
            event.cause, event.drop_from_mix = earlier.cause, None
            if earlier.drop and earlier.drop_from_mix is not None and event.drop:
                share = 1.0 if earlier.cause == "mix" else earlier.drop_from_mix / earlier.drop
                event.drop_from_mix = min(share * event.drop, earlier.drop_from_mix)
        events = own.segments if event.segment else own.whole
        events.append((self._last_number, event))
        if not self.keeps_all:
            del events[:-KEPT]

    def deepen(self, source: tuple[str, ...], drop: float | None) -> None:
        if drop and (fire := self.open_fire(source)):
            fire.confirmed_drop = max(fire.confirmed_drop or 0.0, drop)

    def blame(self, source: tuple[str, ...], version: str | None) -> None:
        if version is not None and (fire := self.open_fire(source)):
            fire.cause, fire.versions = "version", list(dict.fromkeys([version, *fire.versions]))

    def forget_after(self, time: float) -> None:
        """These events were dated by a clock that had jumped ahead."""
        latest = rfc3339(time) or ""
        for key in list(self.by_model.states):
            own = self.by_model.edit(key)
            for events in own.whole, own.segments:
                events[:] = [item for item in events if (item[1].time or "") <= latest]

    def open_fire(self, source: tuple[str, ...]) -> DriftEvent | None:
        """The fire of a signal's open episode, to be brought up to date."""
        own = self.by_model.states.get(source[:1]) or ModelEvents()
        last = next(
            (event for _, event in reversed(own.segments if source[2] else own.whole) if event.source == source), None
        )
        if last is None or last.kind == "clear":
            return None
        self.by_model.edit(source[:1])
        return last

    def events(self) -> list[DriftEvent]:
        """Oldest first."""
        return [event for _, event in sorted(self._numbered(), key=itemgetter(0))]

    def _numbered(self) -> list[tuple[int, DriftEvent]]:
        return [item for own in self.by_model.states.values() for item in own.whole + own.segments]


class Episode(Struct):
    fire: DriftEvent
    clear: DriftEvent | None = None


def episodes_of(events: Iterable[DriftEvent]) -> list[Episode]:
    """Both are oldest first."""
    found: list[Episode] = []
    still_open: dict[tuple[str, ...], Episode] = {}
    for event in events:
        if event.kind == "fire":
            found.append(still_open.setdefault(event.source, Episode(event)))
        elif episode := still_open.pop(event.source, None):
            episode.clear = event
    return found
