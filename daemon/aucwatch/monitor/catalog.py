"""Which versions and streams exist: admission within the limits, retirement and deletion."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import count

from aucsketch.pairs import Pairs
from aucwatch.config.model import Settings
from aucwatch.monitor.stream import Stream, StreamKey, StreamState
from aucwatch.monitor.version import SUPERSEDED_AFTER, Version

log = logging.getLogger(__name__)

_SHAPE = ("windows", "weighted", "classes")
"""The settings that a stream's windows are built from."""


class Catalog:
    def __init__(self, settings: Settings, serials: Iterator[int] | None = None) -> None:
        self.settings = settings
        self.serials = serials or count(1)
        """Of streams. None is used twice, so nothing stored for a deleted stream passes to another."""
        self.versions: dict[int, Version] = {}
        self.streams: dict[StreamKey, Stream] = {}
        self.segment_streams = 0
        self._displaceable: dict[int, list[StreamKey]] = {}
        """By version, as of when it first met the limit after its last `room_for`."""
        self._by_name: dict[tuple[str, str], Version] = {}
        self._warned_of_segments = False

    def version(self, model: str, name: str) -> Version | None:
        return self._by_name.get((model, name))

    def admit_version(self, model: str, name: str, serial: int) -> None:
        if serial not in self.versions:
            self.add_version(Version(model, name, serial))
            self.admit_stream(StreamKey(model, name, ""), [])

    def add_version(self, version: Version) -> None:
        self.versions[version.serial] = self._by_name[version.model, version.name] = version

    def room_for(self, version: Version, wanted: int) -> int:
        """How many more segments it can have. At the limit, idle versions give way, then the model that has most."""
        self._displaceable.pop(version.serial, None)
        free = self.settings.limits.segments - self.segment_streams
        return free if free >= wanted else max(free, 0) + len(self._giving_way(version))

    def _giving_way(self, version: Version) -> list[StreamKey]:
        """The first to go is last."""
        idle = {
            (v.model, v.name) for v in self.versions.values() if v.last_scored + SUPERSEDED_AFTER <= version.last_scored
        }
        segments = [stream for key, stream in self.streams.items() if self.is_segment(key)]
        segments.sort(key=lambda stream: (stream.state.last_active, stream.key))
        found = [each.key for each in segments if each.key.model == version.model and each.key[:2] in idle]
        held = Counter(each.key.model for each in segments)
        for model, most in held.most_common(1):
            found += [each.key for each in segments if each.key.model == model][: (most - held[version.model]) // 2]
        return found[::-1]

    def admit_stream(self, key: StreamKey, displaced: list[StreamKey]) -> Stream | None:
        """The stream, made if it is new. None when `limits.segments` leaves no room."""
        if key not in self.streams:
            if self.is_segment(key) and self.segment_streams >= self.settings.limits.segments:
                if (version := self._by_name[key[:2]]).serial not in self._displaceable:
                    self._displaceable[version.serial] = self._giving_way(version)
                others = self._displaceable[version.serial]
                while others and others[-1] not in self.streams:
                    others.pop()
                if not others or key in displaced:
                    if not self._warned_of_segments:
                        field = key.segment.partition("=")[0]
                        log.warning("limits.segments is reached: new values, as of the field %r, get no stream", field)
                    self._warned_of_segments = True
                    return None
                displaced.append(others.pop())
                del self.streams[displaced[-1]]
                self.segment_streams -= 1
            self.add_stream(Stream(StreamState(key, next(self.serials)), self.settings))
        return self.streams[key]

    def with_classes(self, stream: Stream) -> list[tuple[Stream, int | None]]:
        """A stream and, if it is a multiclass model's whole, the stream of each class with its index."""
        names = () if stream.key.segment else stream.settings.classes or ()
        classes = [self.admit_stream(stream.key._replace(segment=f"class={name}"), []) for name in names]
        return [(stream, None), *((found, index) for index, found in enumerate(classes) if found)]

    def add_stream(self, stream: Stream) -> None:
        self.streams[stream.key] = stream
        self.segment_streams += self.is_segment(stream.key)
        self._borrow(stream)

    def rebuild(self, key: StreamKey, pieces: Iterable[Pairs], now: float) -> None:
        """Give a stream the windows of the settings in force, filled from these pairs."""
        self.streams[key] = self.streams[key].rebuilt(next(self.serials), self.settings, pieces, now)
        self._borrow(self.streams[key])

    def _borrow(self, stream: Stream) -> None:
        classes, name = stream.settings.classes or (), stream.key.segment.removeprefix("class=")
        if stream.binary and name in classes and (whole := self.streams.get(stream.key._replace(segment=""))):
            stream.log.borrow(whole.log, classes.index(name))

    def is_segment(self, key: StreamKey) -> bool:
        """The config bounds whole streams and class streams; only the others come from the events."""
        return any(key.segment.startswith(f"{name}=") for name in self.settings.of(key.model).segments)

    def allows(self, model: str, segment: str) -> bool:
        """Whether the config still has such a segment."""
        settings = self.settings.of(model)
        fields = (*settings.segments, *(["class"] if settings.classes else []))
        return not segment or any(segment.startswith(f"{name}=") for name in fields)

    def superseded(self, now: float) -> set[int]:
        """The serial numbers of versions that have gone an hour unscored while a sibling has been scored since."""
        newest: dict[str, float] = {}
        for version in self.versions.values():
            newest[version.model] = max(newest.get(version.model, -math.inf), version.last_scored)
        return {
            version.serial
            for version in self.versions.values()
            if version.last_scored < newest[version.model] and version.last_scored + SUPERSEDED_AFTER <= now
        }

    def retire(self, now: float, spared: Container[str] = ()) -> list[StreamKey]:
        """Drop superseded versions and segments that are idle, with nothing waiting and no pair in a time window."""

        def idle(model: str, since: float) -> bool:
            settings = self.settings.of(model)
            spans = (spec.seconds or math.inf for spec in settings.windows if spec.pairs is None)
            return since + max(settings.retire_after, *spans, 0) <= now and model not in spared

        def spent(stream: Stream) -> bool:
            state = stream.state
            return idle(state.key.model, state.last_active) and not state.pending and self.is_segment(state.key)

        superseded = self.superseded(now)
        return self.drop_streams(spent) + self.drop_versions(
            lambda version: (
                version.serial in superseded
                and not version.pending
                and idle(version.model, self.streams[StreamKey(version.model, version.name, "")].state.last_active)
            )
        )

    def drop_versions(self, chosen: Callable[[Version], bool]) -> list[StreamKey]:
        dropped = {(version.model, version.name) for version in self.versions.values() if chosen(version)}
        for name in dropped:
            del self.versions[self._by_name.pop(name).serial]
        return self.drop_streams(lambda stream: stream.key[:2] in dropped) if dropped else []

    def drop_streams(self, chosen: Callable[[Stream], bool]) -> list[StreamKey]:
        dropped = [key for key, stream in self.streams.items() if chosen(stream)]
        for key in dropped:
            del self.streams[key]
            self.segment_streams -= self.is_segment(key)
        return dropped

    def configure(self, settings: Settings, now: float) -> list[StreamKey]:
        """Take new settings, keeping the pairs held. Returns the streams of segment fields that are gone."""
        old = self.settings
        dropped = self.drop_streams(
            lambda stream: (
                self.is_segment(stream.key)
                and not any(stream.key.segment.startswith(f"{n}=") for n in settings.of(stream.key.model).segments)
            )
        )
        self.settings = settings
        for key, stream in self.streams.items():
            before, after = old.of(key.model), settings.of(key.model)
            same_shape = all(getattr(before, name) == getattr(after, name) for name in _SHAPE)
            if same_shape and old.limits.window_pairs == settings.limits.window_pairs:
                stream.settings = after
            else:
                self.rebuild(key, [stream.held(now)], now)
        return dropped
