"""All that can change the engine."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from aucwatch.clock import Clock
from aucwatch.config.model import Settings
from aucwatch.events import Batch
from aucwatch.monitor.policy import Policy
from aucwatch.monitor.signals.references.features import FeatureReference


class Ingest(Struct, tag="ingest"):
    clock: Clock | None
    """None in `replay`, where events only enter the history. They are played once all are in."""
    batch: Batch
    rejected: dict[str, int] = {}
    """Events that decoding rejected, by reason. They are only counted, as are those of a `repeated` request."""
    repeated: int = 0
    features: NDArray[np.bytes_] | None = None
    """Each event's features, in their bins. The batch no longer has them."""
    bins: dict[str, FeatureReference] = {}
    """By model, those that have just been learned."""


class Tick(Struct, tag="tick"):
    """Let time pass: end the waits that are due, and slide the time windows."""

    clock: Clock
    look: bool = False
    """Also judge the cohorts and evict by age, which is too much work for every tick."""


class Configure(Struct, tag="configure"):
    now: float
    settings: Settings
    reference_files: list[tuple[str | None, Batch]] = []
    """The pairs of each model's `reference.file`; None stands for the defaults."""


class Resize(Struct, tag="resize"):
    """The bytes that the history may take have changed, with the config or with the disk."""

    room: int


class Choose(Struct, tag="choose"):
    model: str
    policy: Policy


class Forget(Struct, tag="forget"):
    """Erase whole models, or one version of them."""

    models: list[str]
    version: str | None = None


class Shelve(Struct, tag="shelve"):
    """Another daemon serves these models now. Only their histories stay, until a score comes or they are resumed."""

    models: list[str]


class SetBack(Struct, tag="set_back"):
    """The clock has come back from a jump ahead."""

    now: float


class SetReference(Struct, tag="set_reference"):
    model: str
    pairs: Batch | None
    """None: forget the reference and learn anew."""
    now: float = 0.0


class ClearSignals(Struct, tag="clear_signals"):
    model: str
    now: float


class TakeOver(Struct, tag="take_over"):
    """Carry on from another daemon."""

    clock: Clock
    rebuilt: list[str] = []
    """Models whose history has been read again. Their overdue waits end at once, and their signals start afresh."""
    references: dict[str, bytes] = {}
    """By model: see `signals.references.shared`."""
    policies: dict[str, Policy] = {}
    resumed: list[str] = []
    """Shelved models that this daemon serves again."""
    history_starts: dict[str, float] = {}
    """Of the models whose earlier events had expired before they could be read."""


Command = (
    Ingest | Tick | Configure | Resize | Choose | Forget | Shelve | SetBack | SetReference | ClearSignals | TakeOver
)

EDITS = Forget | SetBack
"""These change the history's files in place, so a checkpoint must come just before each."""
