"""Cells by address, a few to a page. Pages stay in memory until a checkpoint has stored them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from aucsketch.arrays import Ints
from aucwatch.history.loops import pick

PAGE = 8
_HEADERS = [bytes([0x90 + count]) for count in range(PAGE + 1)]
"""A page is an array in MessagePack, which starts with its length."""

ReadPages = Callable[[list[int]], Sequence[bytes]]


class Pages:
    def __init__(self, read_stored: ReadPages) -> None:
        self._read_stored = read_stored
        self.unsaved: dict[int, bytes] = {}

    def write(self, address: int, cells: list[bytes]) -> None:
        """Put cells at consecutive addresses, following the last one written there."""
        first, begun = divmod(address, PAGE)
        if begun:
            cells = self.read(np.arange(address - begun, address)) + cells
        for number, start in enumerate(range(0, len(cells), PAGE), first):
            some = cells[start : start + PAGE]
            self.unsaved[number] = _HEADERS[len(some)] + b"".join(some)

    def read(self, addresses: Ints) -> list[bytes]:
        """Quickest when the addresses are in order."""
        numbers = addresses // PAGE
        turns = np.ones(len(numbers), np.bool_)
        turns[1:] = numbers[1:] != numbers[:-1]
        numbers = numbers[turns]
        pages = np.fromiter(map(self.unsaved.get, numbers.tolist()), object, len(numbers))
        if len(stored := np.flatnonzero(~pages.astype(np.bool_))):
            pages[stored] = np.fromiter(self._read_stored(numbers[stored].tolist()), object, len(stored))
        return pick(pages[turns.cumsum() - 1].tolist(), addresses % PAGE)

    def discard(self, start: int, stop: int) -> None:
        for number in range(start // PAGE, stop // PAGE):
            self.unsaved.pop(number, None)

    def mark_saved(self, pages: Iterable[tuple[int, bytes]]) -> None:
        for number, page in pages:
            if self.unsaved.get(number) is page:
                del self.unsaved[number]
