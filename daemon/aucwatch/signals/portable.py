"""A model's references as one daemon hands them to another. Other releases read these bytes: only add fields."""

from typing import Literal

from msgspec import Struct, ValidationError, msgpack
from msgspec.structs import replace

from aucsketch.drift.reference import Reference
from aucwatch.signals.records import Origin
from aucwatch.signals.references import Basis

_MOST_SEGMENTS = 3000


class Finished(Struct, frozen=True):
    origin: Origin
    reference: Reference


class Portable(Struct, frozen=True):
    """Of two under the same config, the one set later stands. Set at the same time, what was shared first stands."""

    basis: Basis
    set_at: float
    """When the reference was last put or deleted. 0: never."""
    segments: dict[str, Finished | None]
    """None while it is being learned, or where it follows from the config."""
    format: Literal[1] = 1

    def is_newer(self, shared: "Portable | None") -> bool:
        return self.set_at > (shared.set_at if shared else 0)

    def lacks(self, shared: "Portable | None") -> bool:
        if shared is None or shared.basis != self.basis or self.is_newer(shared):
            return False
        return shared.is_newer(self) or any(
            theirs != self.segments.get(segment, theirs) for segment, theirs in shared.segments.items()
        )

    def news(self, shared: "Portable | None") -> "Portable | None":
        """What should be shared instead, if anything."""
        finished: dict[str, Finished | None] = {segment: found for segment, found in self.segments.items() if found}
        if shared is None or shared.basis != self.basis or self.is_newer(shared):
            return replace(self, segments=finished) if finished or self.set_at else None
        if shared.is_newer(self) or finished.keys() <= shared.segments.keys():
            return None
        # A segment that is unknown here may only be rare, so it stays while there is room.
        roomy = len(shared.segments) < _MOST_SEGMENTS
        return replace(self, segments=finished | {s: f for s, f in shared.segments.items() if roomy or s in finished})


def pack(references: Portable) -> bytes:
    return msgpack.encode(references)


def unpack(data: bytes) -> Portable:
    """Raises `msgspec.DecodeError` for anything that the detectors could not work with."""
    found = msgpack.decode(data, type=Portable)
    if not all(finished and _is_sound(finished.reference) for finished in found.segments.values()):
        raise ValidationError("a reference is out of range")
    return found


def _is_sound(reference: Reference) -> bool:
    fit = reference.fit
    sound_fit = fit is None or (fit.blocks > 1 and 0 <= fit.mean <= 1 and 0 <= fit.variance <= 1 and fit.dependence > 0)
    return 0 <= reference.auc <= 1 and reference.variance >= 0 and sound_fit
