"""Named states that know what has changed since they were last saved."""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

from msgspec import json, msgpack

from aucsketch.drift.thinned import Thinned

PAGE = 16_384

State = TypeVar("State")
Key = tuple[str, ...]


class Shelf(Generic[State]):
    """Whoever alters a state does so through `edit` or `put`.

    The samples that grow while a reference or a baseline is learned are saved in pages, so a save writes only their
    new ends. `samples` finds them in a state.
    """

    def __init__(
        self,
        kind: str,
        shape: type[State],
        saved: Mapping[str, bytes],
        samples: Callable[[State], list[Thinned]] = lambda _: [],
    ) -> None:
        self.states: dict[Key, State] = {}
        self._kind, self._samples = kind, samples
        self._changed: set[Key] = set()
        self._paged: dict[Key, list[tuple[bytearray, int]]] = {}
        """Each sample's buffer, which only ever grows, and the length that has been saved."""
        for name, data in saved.items():
            if name.startswith(f"{kind}["):
                key = tuple(json.decode(name.removeprefix(kind)))
                state = self.states[key] = msgpack.decode(data, type=shape)
                for slot, sample in enumerate(samples(state)):
                    while page := saved.get(self._page_name(key, slot, len(sample.packed))):
                        sample.packed += page
                        if len(page) < PAGE:
                            break
                self._paged[key] = [(sample.packed, len(sample.packed)) for sample in samples(state)]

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
        for key in sorted(changed):
            state = self.states.get(key)
            samples = [] if state is None else self._samples(state)
            buffers = [sample.packed for sample in samples]
            yield from self._pages(key, buffers)
            for sample in samples:
                sample.packed = bytearray()
            data = None if state is None else msgpack.encode(state)
            for sample, buffer in zip(samples, buffers, strict=True):
                sample.packed = buffer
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
