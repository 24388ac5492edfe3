"""A model's references as one daemon hands them to another. Other releases read these bytes: only add fields."""

from collections.abc import Callable
from typing import Literal, TypeVar

import numpy as np
from msgspec import Struct, ValidationError
from msgspec.structs import replace

from aucsketch.drift.baseline import RANKS
from aucsketch.drift.early_reference import EarlyReference
from aucsketch.drift.reference import Reference
from aucsketch.drift.scores import BINS, Baseline
from aucwatch.codec import decode, encode
from aucwatch.config.model import Labels
from aucwatch.monitor.policy import judges_alike
from aucwatch.monitor.signals.records import Origin
from aucwatch.monitor.signals.references.basis import Basis

K = TypeVar("K")
V = TypeVar("V")

# Together these keep a record under the 1 MB that Kafka allows by default.
_MOST_SEGMENTS = 2100
_SEGMENT_BYTES, _BYTES_BESIDE_NAME = 420_000, 240
_MOST_BASELINES = 200
_MOST_OF_A_MODEL = 25
_PARTS = ("segments", "baselines", "pooled", "early")


class Finished(Struct, frozen=True):
    origin: Origin
    reference: Reference
    scale_of: str | None = None


class SharedReferences(Struct, frozen=True):
    """Of two under the same config, the one set later stands. Set at the same time, what was shared first stands."""

    basis: Basis
    set_at: float
    """When the reference was last put or deleted. 0: never."""
    segments: dict[str, Finished | None]
    """None while it is being learned, or where it follows from the config."""
    baselines: dict[tuple[str, str], Baseline | None]
    """Of scores, by version and segment."""
    format: Literal[1] = 1
    pooled: dict[str, Reference | None] = {}
    early: dict[str, EarlyReference | None] = {}
    """These two are of the model as a whole, by segment."""
    labels: Labels | None = None
    """The policy that they were learned under. None is from a release that had no `auto`."""

    def is_newer(self, shared: "SharedReferences | None") -> bool:
        return self.set_at > (shared.set_at if shared else 0)

    def usable(self, shared: "SharedReferences | None") -> "SharedReferences | None":
        """As much of another daemon's as holds under this one's config and label policy."""
        if shared is None or shared.basis != self.basis:
            return None
        labels = self.labels or Labels()
        if judges_alike(shared.labels or _without_auto(labels), labels):
            return shared
        uploaded = {name: each for name, each in shared.segments.items() if each and each.origin == "uploaded"}
        return replace(shared, segments=dict(uploaded), pooled={}, early={}, labels=labels)

    def lacks(self, shared: "SharedReferences | None") -> bool:
        if (shared := self.usable(shared)) is None or self.is_newer(shared):
            return False
        return shared.is_newer(self) or any(_differs(getattr(self, name), getattr(shared, name)) for name in _PARTS)

    def news(self, shared: "SharedReferences | None") -> "SharedReferences | None":
        """What should be shared instead, if anything."""
        if (shared := self.usable(shared)) is None or self.is_newer(shared):
            shared = SharedReferences(self.basis, self.set_at, {}, {}, labels=self.labels)
            return self._added_to(shared) or (shared if self.set_at else None)
        return None if shared.is_newer(self) else self._added_to(shared)

    def revision(self, shared: "SharedReferences | None") -> "SharedReferences | None":
        """What should be shared instead, if a recompute has found other references than were shared first."""
        if (shared := self.usable(shared)) is None or shared.set_at != self.set_at:
            return None
        own = {name: getattr(self, name) for name in _PARTS}
        parts = {name: {key: own[name].get(key) or old for key, old in getattr(shared, name).items()} for name in own}
        return None if (revised := replace(shared, **parts)) == shared else revised

    def _added_to(self, shared: "SharedReferences") -> "SharedReferences | None":
        names = [len(name.encode(errors="replace")) for name in self.segments.keys() | shared.segments.keys()]
        room = min(_MOST_SEGMENTS, _SEGMENT_BYTES // (_BYTES_BESIDE_NAME + max(names, default=0)))
        merged = replace(
            shared,
            segments=_merged(self.segments, shared.segments, room, bool),
            baselines=_merged(self.baselines, shared.baselines, _MOST_BASELINES, lambda stream: bool(stream[1])),
            pooled=_merged(self.pooled, shared.pooled, _MOST_OF_A_MODEL, bool),
            early=_merged(self.early, shared.early, _MOST_OF_A_MODEL, bool),
        )
        return None if merged == shared else merged


def _without_auto(labels: Labels) -> Labels:
    """What the same config meant before there was `auto`."""
    return replace(labels, auto=(), **{name: getattr(Labels(), name) for name in labels.auto})


def _differs(own: dict[K, V | None], shared: dict[K, V | None]) -> bool:
    return any(own.get(key, value) != value for key, value in shared.items())


def _merged(
    own: dict[K, V | None], shared: dict[K, V | None], room: int, is_segment: Callable[[K], bool]
) -> dict[K, V | None]:
    """What is unknown here may only be rare, so it stays while there is room."""
    merged = shared | {key: value for key, value in own.items() if value is not None and key not in shared}
    if len(merged) <= room or merged.keys() == shared.keys():
        return merged
    return {key: merged[key] for key in sorted(merged, key=lambda key: (is_segment(key), key not in own))[:room]}


def pack(references: SharedReferences) -> bytes:
    return encode(references)


def unpack(data: bytes) -> SharedReferences:
    """Raises `msgspec.DecodeError` for anything that the detectors could not work with."""
    found: SharedReferences = decode(data, SharedReferences)
    if not all(finished and _is_sound(finished.reference) for finished in found.segments.values()):
        raise ValidationError("a reference is out of range")
    if not all(each and _is_sound(each) for each in found.pooled.values()) or not all(found.early.values()):
        raise ValidationError("a reference is out of range")
    if not all(baseline and _is_whole(baseline) for baseline in found.baselines.values()):
        raise ValidationError("a baseline is out of range")
    return found


def _is_sound(reference: Reference) -> bool:
    fit = reference.fit
    sound_fit = fit is None or (fit.blocks > 1 and 0 <= fit.mean <= 1 and 0 <= fit.variance <= 1 and fit.dependence > 0)
    calibration, baseline = reference.calibration, reference.baseline
    sound_parts = (calibration is None or calibration.is_sound) and (baseline is None or _is_whole(baseline))
    return 0 <= reference.auc <= 1 and reference.variance >= 0 and sound_fit and sound_parts


def _is_whole(baseline: Baseline) -> bool:
    edges, ranks, counts = baseline.scale.edges, baseline.scale.ranks, baseline.counts
    return (
        len(edges) % 8 == 0
        and len(ranks) == len(edges) // 4 + 2 <= 512
        and int(np.frombuffer(ranks, np.uint16).max()) < RANKS
        and len(counts) == BINS
        and min(counts) >= 0
        and 0 < sum(counts) < 2**40
        and all(unit > 0 for unit in baseline.units)
        and baseline.swing >= 0
        and np.isfinite(baseline.centres or 0).all().item()
    )
