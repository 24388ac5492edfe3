"""What a group's member shows to readers in other threads. Each field is replaced whole, never changed in place."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from prometheus_client.core import Metric

from aucwatch.export.exposition import by_label, family
from aucwatch.export.view import UNNAMED


@dataclass
class Status:
    up: bool = False
    behind: bool = True
    sharing_references: bool = False
    lag: dict[tuple[str, int], int] = field(default_factory=dict)
    lost_offsets: dict[str, int] = field(default_factory=dict)
    rebuilding: frozenset[int] = frozenset()
    split_models: frozenset[str] = frozenset()
    models: frozenset[str] = frozenset()
    """All that have come from the group's topics."""
    unready_models: frozenset[str] = frozenset()
    owning: bool = False
    """The group's latest assignment has been taken up."""
    lease: float = -math.inf
    """By this monotonic time the group may have given the partitions to another daemon, unless it is renewed."""

    def hidden(self) -> frozenset[str]:
        if time.monotonic() >= self.lease:
            return self.models | {UNNAMED}
        # In this order, which is the reverse of that in which the member sets them.
        caught_up = self.owning and not self.rebuilding
        return self.unready_models if caught_up else self.unready_models | {UNNAMED}


def kafka_metrics(groups: Mapping[str, Status]) -> Iterator[Metric]:
    if not groups:
        return
    for name, value, help_text in (
        ("up", lambda s: s.up, "1 while the daemon is in the group and its partitions answer, else 0."),
        ("rebuilding_partitions", lambda s: len(s.rebuilding), "Partition numbers that are being caught up with."),
        (
            "hidden_models",
            lambda s: len(s.hidden() - {UNNAMED}),
            "Models not exported: rebuilding, or perhaps another daemon's.",
        ),
        ("split_models", lambda s: len(s.split_models), "Models that came on several partitions in the last day."),
        ("references_shared", lambda s: s.sharing_references, "1 while all references can be shared, else 0."),
    ):
        values = {group: value(status) for group, status in groups.items()}
        yield family(f"kafka_{name}", help_text, by_label("group", values))
    yield family(
        "kafka_lag_records",
        "Offsets between the last applied and the end of the partition, open transactions included.",
        [
            ({"group": group, "topic": topic, "partition": str(partition)}, lag)
            for group, status in groups.items()
            for (topic, partition), lag in status.lag.items()
        ],
    )
    yield family(
        "kafka_lost_offsets_total",
        "Offsets that the broker deleted before they were read.",
        [
            ({"group": group, "topic": topic}, lost)
            for group, status in groups.items()
            for topic, lost in status.lost_offsets.items()
        ],
    )
