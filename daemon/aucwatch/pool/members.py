"""Follow the daemons from fetch to fetch: which are the same as before, and whose pairs are lost."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from aucwatch.config.model import DAY
from aucwatch.pool.sketch.format import Header, Sketch, WindowKey


@dataclass
class Member:
    replica: str
    header: Header
    pairs: dict[WindowKey, int]
    """In each window that had any."""
    holders: Mapping[WindowKey, int]
    """How many daemons had pairs in each window at that time."""
    gone_since: float | None = None

    def continues_in(self, later: Header) -> bool:
        """Whether another process has this one's state. Addresses prove nothing, as pods change and reuse them."""
        shared = [
            (first, model.first_scores[version])
            for name, model in later.models.items()
            if name in self.header.models
            for version, first in self.header.models[name].first_scores.items()
            if version in model.first_scores
        ]
        if not shared and any(model.first_scores for model in self.header.models.values()):
            return False
        return later.accepted >= self.header.accepted and all(old == new for old, new in shared)


class Loss(NamedTuple):
    replica: str
    since: float
    windows: dict[WindowKey, int]
    """The windows that would still hold some of its pairs, each with how many it had when it was last read."""


class Members:
    def __init__(self) -> None:
        self._known: dict[str, Member] = {}
        self.losses: list[Loss] = []

    def update(self, now: float, sketches: Mapping[str, Sketch], expected: int) -> list[tuple[Header | None, Header]]:
        """Gives each daemon's header, after the last one that was read from the same state."""
        sizes = {
            replica: {key: pairs for key, contents in sketch.windows.items() if (pairs := contents.pairs)}
            for replica, sketch in sketches.items()
        }
        holders, pooled = Counter[WindowKey](), Counter[WindowKey]()
        for held in sizes.values():
            holders.update(held.keys())
            pooled.update(held)

        gone = self._known
        same = {replica: gone.pop(sketch.header.daemon, None) for replica, sketch in sketches.items()}
        self._known, steps = {}, []
        for replica, sketch in sketches.items():
            before = same[replica] or _take_predecessor(gone, sketch.header)
            steps.append((before.header if before else None, sketch.header))
            self._known[sketch.header.daemon] = Member(replica, sketch.header, sizes[replica], holders)

        self.losses = []
        for daemon, member in gone.items():
            member.gone_since = since = now if member.gone_since is None else member.gone_since
            member.pairs = dict(_still_due(member, now - since, pooled, expected))
            if member.pairs:
                self.losses.append(Loss(member.replica, since, member.pairs))
            if member.pairs or now - since < DAY:
                self._known[daemon] = member
        return steps

    def lacking(self) -> Collection[WindowKey]:
        return {key for loss in self.losses for key in loss.windows}


def _take_predecessor(gone: dict[str, Member], header: Header) -> Member | None:
    fitting = [daemon for daemon, member in gone.items() if member.continues_in(header)]
    return gone.pop(max(fitting, key=lambda daemon: gone[daemon].header.accepted)) if fitting else None


def _still_due(
    member: Member, age: float, pooled: Mapping[WindowKey, int], expected: int
) -> Iterator[tuple[WindowKey, int]]:
    for key, pairs in member.pairs.items():
        model = member.header.models[key[0]]
        span = model.windows[key[3]]
        if model.from_kafka:
            due = False  # Another member of the group rebuilds it, and says so meanwhile.
        elif span.seconds is not None:
            due = age < span.seconds
        elif key in pooled:
            due = pooled[key] < (span.pairs or 0) * min(member.holders[key], expected)
        else:
            due = age < DAY  # Nothing will ever fill the count window of a version that went with its pods.
        if due:
            yield key, pairs
