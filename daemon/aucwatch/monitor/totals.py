"""What has become of every event since the state was created."""

from msgspec import Struct


class Totals(Struct):
    pairs: int = 0
    predictions: int = 0
    labels: int = 0
    duplicates: int = 0
    rejected: dict[str, int] = {}
    sampled_out: int = 0
    """Accepted, but left out by `labels.sample`."""
    unmatched_labels: int = 0
    unsegmented: int = 0
    forgotten_ids: int = 0
    """Forgotten early to stay within `limits.ids`."""
    corrected: int = 0
    conflicting: int = 0
    late: int = 0
    unscored: int = 0
    rescored: int = 0
    """Duplicates whose score differs from the first."""

    @property
    def accepted(self) -> int:
        return self.pairs + self.predictions + self.labels

    def reject(self, reason: str, count: int) -> None:
        if count:
            self.rejected[reason] = self.rejected.get(reason, 0) + count
