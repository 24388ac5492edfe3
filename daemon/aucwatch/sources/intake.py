"""What a source needs from the daemon. Each source runs in a thread of its own, so these calls may block."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from aucwatch.config.model import Settings
from aucwatch.decode import RawBatch
from aucwatch.events import Rejection


@dataclass(frozen=True, slots=True)
class Receipt:
    """What became of one delivery."""

    accepted: int
    duplicates: int
    rejections: list[Rejection]
    newest_time: float | None
    """The latest time that one of its good events stated."""


class Intake(Protocol):
    @property
    def settings(self) -> Settings: ...

    def positions(self, source: str) -> dict[str, bytes]:
        """How far the source had read, as stored with its last delivery."""

    def deliver(
        self,
        source: str,
        raw_batches: Sequence[RawBatch],
        positions: Mapping[str, bytes | None],
        place: str | None = None,
    ) -> Receipt:
        """Check and apply events, and store positions (None deletes one) in the same synced commit.

        `place` names the input in messages. Raises `WritesRefused`, with nothing applied or stored, while the
        state cannot be written.
        """

    def report_backlog(self, source: str, reached: float | None) -> None:
        """Hold back the end of every wait to the event time that the source has reached. None: it has caught up.

        A source starts out as having reached minus infinity.
        """
