"""The latest fires and clears, and how they pair up into episodes."""

from collections.abc import Iterable, Mapping
from operator import itemgetter

from msgspec import Struct

from aucwatch.signals.changes import ChangeTracker
from aucwatch.signals.records import DriftEvent

KEPT = 1000


class ModelEvents(Struct):
    """Events are numbered across models. Segments have their own list, so they cannot crowd out the whole streams."""

    whole: list[tuple[int, DriftEvent]] = []
    segments: list[tuple[int, DriftEvent]] = []


class EpisodeLog:
    def __init__(self, saved: Mapping[str, bytes]) -> None:
        self.keeps_all = False
        self.by_model = ChangeTracker("history", ModelEvents, saved)
        self._last_number = max(map(itemgetter(0), self._numbered()), default=0)

    def add(self, event: DriftEvent) -> None:
        own = self.by_model.states.get((event.model,)) or ModelEvents()
        self.by_model.put((event.model,), own)
        self._last_number += 1
        events = own.segments if event.segment else own.whole
        events.append((self._last_number, event))
        if not self.keeps_all:
            del events[:-KEPT]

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
