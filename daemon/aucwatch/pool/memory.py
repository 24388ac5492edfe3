"""What the pool carries from one fetch to the next. None of it outlives the process."""

from collections import Counter
from dataclasses import dataclass, field

from aucwatch.export.view import UNNAMED
from aucwatch.pool.drift import PoolDrift
from aucwatch.pool.fetch import Replica
from aucwatch.pool.joins import MOST_UNMATCHED, JoinHistory, counts_of
from aucwatch.pool.members import Members
from aucwatch.pool.merge import merge
from aucwatch.pool.sketch.format import Sketch
from aucwatch.pool.snapshot import PoolSnapshot


@dataclass
class Memory:
    members: Members = field(default_factory=Members)
    joins: JoinHistory = field(default_factory=JoinHistory)
    drift: PoolDrift = field(default_factory=PoolDrift)
    since: float | None = None

    def take(self, time: float, replicas: list[Replica], sketches: list[Sketch], at_least: int) -> PoolSnapshot:
        """Add one fetch."""
        self.since = time if self.since is None else self.since
        up = [replica for replica in replicas if replica.state == "up"]
        expected = max(at_least, len(up) + sum(replica.missing for replica in replicas))
        all_replicas = len(up) == expected
        # Behind one proxy, two daemons have the same address.
        shared = len({replica.address for replica in up}) < len(up)
        names = [f"{replica.address} ({replica.target})" if shared else replica.address for replica in up]
        by_replica = dict(zip(names, sketches, strict=True))

        steps = self.members.update(time, by_replica, expected)
        self.joins.update(steps)
        self.drift.update(steps, all_replicas)
        windows = merge(by_replica, all_replicas, self.drift)
        lacking, shares = self.members.lacking(), self.joins.unmatched_shares(sketches)
        for window in windows:
            window.complete &= window.key not in lacking and shares[window.window] <= MOST_UNMATCHED

        totals = Counter(accepted=0, duplicates=0, rejected=0)
        serving: dict[tuple[str, str], bool] = {}
        for sketch in sketches:
            totals.update(counts_of(sketch.header))
            for name, model in sketch.header.models.items():
                for version in model.versions:
                    serving[name, version] = serving.get((name, version), False) or version not in model.superseded
        return PoolSnapshot(
            time=time,
            since=self.since,
            replicas=replicas,
            up=len(up),
            expected=expected,
            totals=dict(totals),
            growth=self.joins.growth.copy(),
            windows=windows,
            differences=sorted({(window.stream.model, found) for window in windows for found in window.differences}),
            withheld=[
                {"model": model, "replica": replica}
                for replica, sketch in by_replica.items()
                for model in sorted(sketch.header.withheld | ({UNNAMED} if sketch.header.catching_up else set()))
            ],
            # A replica that is missing may yet come back with its pairs.
            losses=self.members.losses if all_replicas else [],
            unmatched=max(shares.values(), default=self.joins.unmatched_share()),
            references=self.drift.references,
            serving=serving,
        )
