"""What one round of fetches found, as a report, as metrics and as lines for the log."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from msgspec import to_builtins
from prometheus_client.core import Metric

from aucsketch import BACKEND
from aucwatch.export.exposition import by_label, family
from aucwatch.export.metrics import window_metrics
from aucwatch.export.view import UNNAMED, Selection
from aucwatch.monitor.signals.records import ReferenceStatus, StreamStatus, Unarmed
from aucwatch.monitor.stream import StreamKey
from aucwatch.pool.drift import Name
from aucwatch.pool.fetch import Replica
from aucwatch.pool.joins import MOST_UNMATCHED
from aucwatch.pool.members import Loss
from aucwatch.pool.merge import Difference, PooledWindow
from aucwatch.pool.sketch.format import ModelReference
from aucwatch.service.daemon import RELEASE

_NO_REFERENCE = "no replica has a reference for it yet"


@dataclass
class PoolSnapshot:
    time: float
    """When the round began. No figure is older."""
    since: float
    """When the first round began. Pairs that were lost before then are not known."""
    replicas: list[Replica]
    up: int
    expected: int
    totals: dict[str, int]
    growth: Counter[str]
    windows: list[PooledWindow]
    differences: list[tuple[str, Difference]]
    """Each with its model."""
    withheld: list[dict[str, str]]
    losses: list[Loss]
    unmatched: float
    """The share of labels that found no prediction, in the window where it is highest."""
    references: dict[Name, ModelReference]
    serving: dict[tuple[str, str], bool]

    @property
    def labels_unmatched(self) -> bool:
        return self.unmatched > MOST_UNMATCHED

    @property
    def complete(self) -> bool:
        lacking = self.up < self.expected or self.withheld or self.losses or self.labels_unmatched
        return not lacking and all(window.complete for window in self.windows)

    def signals(self) -> dict[StreamKey, StreamStatus]:
        found = {}
        down = {window.stream for window in self.windows if window.down}
        for stream in dict.fromkeys(window.stream for window in self.windows if window.binary):
            if (stream.model, stream.segment) in self.references:
                found[stream] = StreamStatus({"level": stream in down}, None)
            else:
                found[stream] = StreamStatus({}, None, {"level": Unarmed(_NO_REFERENCE)})
        return found

    def watched(self) -> dict[str, bool]:
        found = dict.fromkeys((model for model, _ in self.serving), False)
        for (model, _, segment), status in self.signals().items():
            found[model] |= bool(status.firing) and (not segment or segment.startswith("class="))
        return found

    def report(self, selection: Selection) -> dict[str, Any]:
        pool = {
            "complete": self.complete,
            "fetched_at": self.time,
            "replicas_up": self.up,
            "replicas_expected": self.expected,
            "replicas": self.replicas,
            "differences": [{"model": model} | asdict(difference) for model, difference in self.differences],
            "withheld": self.withheld,
            "watching_since": self.since,
            "unmatched_ratio": self.unmatched if self.up else None,
            "lost": [
                {"replica": loss.replica, "since": loss.since, "windows": sorted({key[3] for key in loss.windows})}
                for loss in self.losses
            ],
        }
        windows = [window.as_json() for window in self.windows if selection.matches(*window.stream, window.window)]
        references = [
            ReferenceStatus(model, segment, found.origin, 1.0, found.auc, None, [])
            for (model, segment), found in sorted(self.references.items())
            if selection.matches(model, None, segment)
        ]
        signals = [
            key._asdict() | to_builtins(status) for key, status in self.signals().items() if selection.matches(*key)
        ]
        return {
            "pool": pool,
            **self.totals,
            "warnings": list(self.troubles()),
            "windows": windows,
            "references": to_builtins(references),
            "signals": signals,
            "drift": [],
        }

    def families(self) -> Iterator[Metric]:
        yield from window_metrics(self.windows, None)
        yield from self._drift_families()
        yield from self._join_families()
        yield family("build_info", "Always 1.", [({"release": RELEASE, "backend": BACKEND, "role": "pool"}, 1)])
        yield family("pool_complete", "1 if no replica, pair or label is known to be missing, else 0.", self.complete)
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
        yield family(
            "pool_lost_replicas", "Daemons that went with pairs that a window would still hold.", len(self.losses)
        )
        yield family("pool_start_timestamp_seconds", "The first fetch. Earlier losses are not known.", self.since)

    def _drift_families(self) -> Iterator[Metric]:
        firing = [
            (key._asdict() | {"signal": "level"}, status.firing.get("level")) for key, status in self.signals().items()
        ]
        yield family("drift_firing", "1 while the signal fires, else 0.", firing)
        watched = by_label("model", self.watched())
        yield family("model_watched", "1 once a signal that can page is armed, else 0.", watched)
        serving = [({"model": model, "version": version}, on) for (model, version), on in self.serving.items()]
        yield family("serving", "0 while the version is superseded on every replica, else 1.", serving)

    def _join_families(self) -> Iterator[Metric]:
        """Under names of their own, or a sum over all jobs would count each event twice."""
        for name, key, text in (
            ("pool_rejected_events_total", "rejected", "Events that the replicas rejected."),
            ("pool_duplicate_events_total", "duplicates", "Events that a replica had seen before."),
        ):
            yield family(name, text, self.growth[key])
        if not self.up:
            return
        kinds = {kind: self.growth[f"{kind}s"] for kind in ("pair", "prediction", "label")}
        yield family("pool_events_total", "Events that the replicas accepted.", by_label("kind", kinds))
        for name, key, text in (
            ("pool_unmatched_labels_total", "unmatched_labels", "Labels whose wait ended without a prediction."),
            ("pool_late_labels_total", "late", "Labels not applied, since their wait was over."),
            ("pool_corrected_labels_total", "corrected", "Corrections that changed a label, or took one back."),
            ("pool_conflicting_labels_total", "conflicting", "Labels not applied, since their id had another."),
            ("pool_pending_labels", "pending_labels", "Labels that are waiting for their prediction."),
            ("pool_pending_predictions", "pending_predictions", "Predictions that wait for a label, or to mature."),
        ):
            yield family(name, text, (self.growth if name.endswith("_total") else self.totals)[key])
        yield family("pool_unmatched_ratio", "Share of recent labels that found no prediction.", self.unmatched)
        yield family("pool_labels_unmatched", "1 while that share makes a window partial.", self.labels_unmatched)

    def troubles(self) -> Iterator[str]:
        if self.up < self.expected:
            yield f"{self.up} of {self.expected} replicas were read, so all figures are partial"
        for replica in self.replicas:
            if replica.missing:
                yield f"{replica.address} is missing: {replica.detail}"
            elif replica.state == "duplicate":
                yield f"{replica.address} is {replica.detail}, and counts once"
        if self.labels_unmatched:
            yield (
                f"over {MOST_UNMATCHED:.0%} of recent labels found no prediction on their replica, "
                "so figures are partial; send each label to the replica that scored it, or use forwarders"
            )
        for loss in self.losses:
            yield f"the daemon that was at {loss.replica} is gone with its pairs; windows that lack them are partial"
        for model, watched in self.watched().items():
            if not watched:
                yield f"the signal level is not armed for the model {model!r}: {_NO_REFERENCE}"
        for (model, version, segment), status in self.signals().items():
            if status.firing.get("level"):
                yield f"the signal level fires for the model {model!r}, version {version!r}, segment {segment!r}"
        for held in self.withheld:
            if held["model"] == UNNAMED:
                yield f"{held['replica']} awaits or rebuilds Kafka partitions, so all figures are partial"
            else:
                yield f"{held['replica']} holds back the model {held['model']!r} while its Kafka partitions move"
        for model, found in self.differences:
            outcome = "its pairs are left out" if found.left_out else "the figures that need it are undefined"
            yield f"{found.replica} differs in {found.setting} for the model {model!r}, so {outcome}"
