"""What one round of fetches found, as a report, as metrics and as lines for the log."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from prometheus_client.core import Metric

from aucwatch.export.exposition import family
from aucwatch.export.metrics import window_metrics
from aucwatch.export.view import UNNAMED, Selection
from aucwatch.pool.fetch import Replica
from aucwatch.pool.merge import Difference, PooledWindow, merge
from aucwatch.pool.sketch.format import Sketch


@dataclass
class PoolSnapshot:
    time: float
    """When the round began. No figure is older."""
    replicas: list[Replica]
    up: int
    expected: int
    totals: dict[str, int]
    windows: list[PooledWindow]
    differences: list[tuple[str, Difference]]
    """Each with its model."""
    withheld: list[dict[str, str]]

    @staticmethod
    def of(time: float, replicas: list[Replica], sketches: list[Sketch], at_least: int) -> "PoolSnapshot":
        up = [replica for replica in replicas if replica.state == "up"]
        expected = max(at_least, len(up) + sum(replica.missing for replica in replicas))
        # Behind one proxy, two daemons have the same address.
        shared = len({replica.address for replica in up}) < len(up)
        names = [f"{replica.address} ({replica.target})" if shared else replica.address for replica in up]
        by_replica = dict(zip(names, sketches, strict=True))
        windows = merge(by_replica, all_replicas=len(up) == expected)
        totals = {
            key: sum(getattr(sketch.header, key) for sketch in sketches)
            for key in ("accepted", "duplicates", "rejected")
        }
        differences = sorted({(window.stream.model, found) for window in windows for found in window.differences})
        withheld = [
            {"model": model, "replica": replica}
            for replica, sketch in by_replica.items()
            for model in sorted(sketch.header.withheld | ({UNNAMED} if sketch.header.catching_up else set()))
        ]
        return PoolSnapshot(time, replicas, len(up), expected, totals, windows, differences, withheld)

    @property
    def complete(self) -> bool:
        return self.up == self.expected and not self.withheld and all(window.complete for window in self.windows)

    def report(self, selection: Selection) -> dict[str, Any]:
        pool = {
            "complete": self.complete,
            "fetched_at": self.time,
            "replicas_up": self.up,
            "replicas_expected": self.expected,
            "replicas": self.replicas,
            "differences": [{"model": model} | asdict(difference) for model, difference in self.differences],
            "withheld": self.withheld,
        }
        windows = [window.as_json() for window in self.windows if selection.matches(*window.stream, window.window)]
        return {"pool": pool, **self.totals, "windows": windows, "references": [], "signals": [], "drift": []}

    def families(self) -> Iterator[Metric]:
        yield from window_metrics(self.windows, None)
        yield family("pool_complete", "1 if every replica was read and none was left out, else 0.", self.complete)
        yield family("pool_replicas_up", "Different daemons that were read.", self.up)
        yield family("pool_replicas_expected", "Replicas that were listed or found, at least --expect.", self.expected)
        yield family(
            "pool_replica_up",
            "1 if the replica was read, else 0.",
            [
                ({"target": replica.target, "replica": replica.address}, not replica.missing)
                for replica in self.replicas
                if replica.missing or replica.state == "up"
            ],
        )
        yield family(
            "pool_window_replicas",
            "Replicas whose windows were merged.",
            [(window.labels, window.replicas) for window in self.windows],
        )
        yield family(
            "pool_setting_differs",
            "1 for each setting in which a replica differs from the others.",
            [({"model": model, "replica": d.replica, "setting": d.setting}, 1) for model, d in self.differences],
        )
        yield family(
            "pool_model_withheld",
            "1 for each model that a replica holds back while its Kafka partitions move. No model: it may be any.",
            [(labels, 1) for labels in self.withheld],
        )
        yield family("pool_fetch_timestamp_seconds", "When the fetch behind these figures began.", self.time)

    def troubles(self) -> Iterator[str]:
        if self.up < self.expected:
            yield f"{self.up} of {self.expected} replicas were read, so all figures are partial"
        for replica in self.replicas:
            if replica.missing:
                yield f"{replica.address} is missing: {replica.detail}"
            elif replica.state == "duplicate":
                yield f"{replica.address} is {replica.detail}, and counts once"
        for held in self.withheld:
            if held["model"] == UNNAMED:
                yield f"{held['replica']} awaits or rebuilds Kafka partitions, so all figures are partial"
            else:
                yield f"{held['replica']} holds back the model {held['model']!r} while its Kafka partitions move"
        for model, found in self.differences:
            outcome = "its pairs are left out" if found.left_out else "the figures that need it are undefined"
            yield f"{found.replica} differs in {found.setting} for the model {model!r}, so {outcome}"
