"""Entries by address, a few to a page. Pages stay in memory until a checkpoint has stored them."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Raw, msgpack

from aucwatch.join.entries import Entry

PAGE = 8

ReadPages = Callable[[list[int]], Iterable[tuple[int, bytes]]]

_encode = msgpack.Encoder().encode
_split = msgpack.Decoder(list[Raw]).decode
_decode: Callable[[Raw], Entry] = msgpack.Decoder(Entry).decode


class Pages:
    def __init__(self, read_stored: ReadPages) -> None:
        self._read_stored = read_stored
        self.unsaved: dict[int, bytes] = {}

    def write(self, address: int, entries: Sequence[Entry]) -> None:
        """Put entries at consecutive addresses, following the last one written there."""
        first, begun = divmod(address, PAGE)
        cells: Sequence[Entry | Raw] = [*_split(self._load({first})[first]), *entries] if begun else entries
        for start in range(0, len(cells), PAGE):
            self.unsaved[first + start // PAGE] = _encode(cells[start : start + PAGE])

    def read(self, addresses: Sequence[int]) -> list[Entry]:
        """Quickest when the addresses are in order."""
        pages = self._load({address // PAGE for address in addresses})
        entries = []
        current, cells = -1, []
        for address in addresses:
            if address // PAGE != current:
                current = address // PAGE
                cells = _split(pages[current])
            entries.append(_decode(cells[address % PAGE]))
        return entries

    def _load(self, numbers: set[int]) -> dict[int, bytes]:
        unsaved = self.unsaved
        pages = {number: unsaved[number] for number in unsaved.keys() & numbers}
        if stored := sorted(numbers - pages.keys()):
            pages.update(self._read_stored(stored))
        return pages

    def discard(self, start: int, stop: int) -> None:
        for number in range(start // PAGE, stop // PAGE):
            self.unsaved.pop(number, None)

    def mark_saved(self, pages: dict[int, bytes]) -> None:
        self.unsaved = {number: page for number, page in self.unsaved.items() if pages.get(number) is not page}
