"""One model's latest fires and clears."""

from msgspec import Struct

from aucwatch.signals.records import DriftEvent

KEPT = 1000


class History(Struct):
    """Events are numbered across models. Segments have their own list, so they cannot crowd out the whole streams."""

    whole: list[tuple[int, DriftEvent]] = []
    segments: list[tuple[int, DriftEvent]] = []

    def add(self, number: int, event: DriftEvent, keep_all: bool) -> None:
        events = self.segments if event.segment else self.whole
        events.append((number, event))
        if not keep_all:
            del events[:-KEPT]
