"""One reference for all replicas, and the `level` signal on the pooled windows."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from aucsketch.drift.level import Level
from aucsketch.drift.reference import Reference
from aucsketch.table import ScoreTable
from aucwatch.pool.sketch.format import Header, ModelReference, WindowKey

Name = tuple[str, str]
"""Model and segment."""


@dataclass
class _Pooled:
    contents: ScoreTable
    positives: int
    negatives: int
    auc: float | None

    def __len__(self) -> int:
        return self.positives + self.negatives

    @property
    def least_auc(self) -> float:
        return self.auc or 0.0

    def table(self) -> ScoreTable:
        return self.contents


class PoolDrift:
    def __init__(self) -> None:
        self.references: dict[Name, ModelReference] = {}
        self._settled: dict[Name, ModelReference] = {}
        """Learned by all replicas, and then kept: a pod that starts after a fall would learn the fall as normal."""
        self._was_down, self.down = set[WindowKey](), set[WindowKey]()

    def update(self, steps: list[tuple[Header | None, Header]], all_replicas: bool) -> None:
        """Call once for each fetch, before its windows are judged."""
        offered, replicas = defaultdict[Name, list[ModelReference]](list), Counter[str]()
        for before, header in steps:
            for name, model in header.models.items():
                replicas[name] += 1
                for segment, reference in model.references.items():
                    offered[name, segment].append(reference)
            for name, model in before.models.items() if before else ():
                present = header.models[name].references if name in header.models else {}
                for segment, reference in model.references.items():
                    if present.get(segment) != reference:
                        self._settled.pop((name, segment), None)  # Somebody has reset, replaced or deleted it.
        self.references = self._settled.copy()
        for key, found in offered.items():
            if given := [reference for reference in found if reference.origin != "learned"]:
                self.references[key] = Counter(given).most_common(1)[0][0]
            elif key not in self._settled:
                self.references[key] = _mean(found)
                if all_replicas and len(found) == replicas[key[0]]:
                    self._settled[key] = self.references[key]
        self._was_down = self.down if all_replicas else self._was_down | self.down
        self.down = set()

    def judge(self, key: WindowKey, table: ScoreTable, auc: float | None, min_drop: float) -> None:
        if found := self.references.get((key[0], key[2])):
            level = Level(down=[key[3]] * (key in self._was_down))
            window = _Pooled(table, table.positives, table.negatives, auc)
            level.check(0, {key[3]: window}, Reference(found.auc, found.variance), min_drop)
            if level.firing:
                self.down.add(key)


def _mean(learned: Iterable[ModelReference]) -> ModelReference:
    """Each replica learned from pairs of its own, so their errors are independent."""
    parts = [(max(each.pairs, 1), each) for each in learned]
    pairs = sum(weight for weight, _ in parts)
    auc = sum(weight * each.auc for weight, each in parts) / pairs
    variance = sum(weight**2 * each.variance for weight, each in parts) / pairs**2
    return ModelReference("learned", auc, variance, pairs)
