"""Named states that know what has changed since they were last saved."""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Generic, TypeVar

from msgspec import json

from aucwatch.codec import decode, encode
from aucwatch.priority import giving_way

PAGE = 16_384

State = TypeVar("State")
Key = tuple[str, ...]
Buffer = tuple[object, str]
"""A struct, and the name of a bytearray in it that only ever grows or is replaced."""


class ChangeTracker(Generic[State]):
    """Whoever alters a state does so through `edit` or `put`.

    Large buffers, such as the sample that a reference is learned from, are saved in pages, so that a save writes only
    their new ends. `buffers` finds them in a state. What is loaded is taken out of `saved`, to free it.
    """

    def __init__(
        self,
        kind: str,
        shape: type[State],
        saved: MutableMapping[str, bytes],
        buffers: Callable[[State], list[Buffer]] = lambda _: [],
    ) -> None:
        self.states: dict[Key, State] = {}
        self._kind, self._shape, self._buffers = kind, shape, buffers
        self._changed: set[Key] = set()
        self._paged: dict[Key, list[tuple[bytearray, int]]] = {}
        """Each buffer, and how much of it has been saved."""
        for name in list(saved):
            if name.startswith(f"{kind}["):
                key = tuple(json.decode(name.removeprefix(kind)))
                state = self.states[key] = decode(saved.pop(name), shape)
                for slot, buffer in enumerate(found := [getattr(*place) for place in buffers(state)]):
                    while not len(buffer) % PAGE and (page := saved.pop(self._page_name(key, slot, len(buffer)), None)):
                        buffer += page
                self._paged[key] = [(buffer, len(buffer)) for buffer in found]

    def edit(self, key: Key) -> State:
        self._changed.add(key)
        return self.states[key]

    def put(self, key: Key, state: State) -> None:
        self._changed.add(key)
        self.states[key] = state

    def remove(self, key: Key) -> None:
        if self.states.pop(key, None) is not None:
            self._changed.add(key)

    def of_model(self, model: str) -> list[Key]:
        return sorted(key for key in self.states if key[0] == model)

    def changes(self) -> Iterator[tuple[str, bytes | None]]:
        """Of two items with one name, the later stands."""
        changed, self._changed = self._changed, set()
        for key in giving_way(sorted(changed)):
            state = self.states.get(key)
            places = [] if state is None else self._buffers(state)
            buffers = [getattr(*place) for place in places]
            yield from self._pages(key, buffers)
            for place in places:
                setattr(*place, bytearray())
            data = None if state is None else encode(state)
            for place, buffer in zip(places, buffers, strict=True):
                setattr(*place, buffer)
            yield self._kind + json.encode(key).decode(), data

    def _pages(self, key: Key, buffers: list[bytearray]) -> Iterator[tuple[str, bytes | None]]:
        saved = [0] * len(buffers)
        for slot, (buffer, length) in enumerate(self._paged.pop(key, [])):
            if slot < len(buffers) and buffers[slot] is buffer:
                saved[slot] = length
            else:
                yield from ((self._page_name(key, slot, at), None) for at in range(0, length, PAGE))
        for slot, (buffer, length) in enumerate(zip(buffers, saved, strict=True)):
            if length < len(buffer):
                for at in range(length - length % PAGE, len(buffer), PAGE):
                    yield self._page_name(key, slot, at), bytes(buffer[at : at + PAGE])
        if buffers:
            self._paged[key] = [(buffer, len(buffer)) for buffer in buffers]

    def _page_name(self, key: Key, slot: int, offset: int) -> str:
        return f"{self._kind}-page{json.encode([*key, slot, offset // PAGE]).decode()}"
