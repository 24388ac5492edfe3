"""Fires and clears, paired into episodes."""

from collections.abc import Iterable

from msgspec import Struct

from aucwatch.signals import DriftEvent


class Episode(Struct):
    fire: DriftEvent
    clear: DriftEvent | None = None


def episodes(events: Iterable[DriftEvent]) -> list[Episode]:
    """From events that are oldest first: open episodes, then closed ones, each newest first."""
    found: list[Episode] = []
    still_open: dict[tuple[str, ...], Episode] = {}
    for event in events:
        key = event.model, event.version, event.segment, event.signal
        if event.kind == "fire":
            found.append(still_open.setdefault(key, Episode(event)))
        elif episode := still_open.pop(key, None):
            episode.clear = event
    found.reverse()
    return sorted(found, key=lambda episode: episode.clear is not None)
