"""All that can change the engine."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from aucwatch.clock import Clock
from aucwatch.config.model import Settings
from aucwatch.events import Batch
from aucwatch.monitor.signals.references.features import FeatureReference


class Ingest(Struct):
    clock: Clock
    batch: Batch
    rejected: dict[str, int] = {}
    """Events that decoding rejected, by reason. They are only counted, as are those of a `repeated` request."""
    repeated: int = 0
    features: NDArray[np.bytes_] | None = None
    """Each event's features, in their bins. The batch no longer has them."""
    bins: dict[str, FeatureReference] = {}
    """By model, those that have just been learned."""


class Tick(Struct):
    """Let time pass: end the waits that are due, and slide the time windows."""

    clock: Clock
    look: bool = False
    """Also judge and close cohorts, which is too much work for every tick."""
    portion: int | None = None
    """End only about so many waits, the earliest first, and leave the rest to later ticks."""


class Configure(Struct):
    now: float
    settings: Settings
    reference_files: list[tuple[str | None, Batch]] = []
    """The pairs of each model's `reference.file`; None stands for the defaults."""


class Forget(Struct):
    """Forget whole models, or one version of them."""

    models: list[str]
    version: str | None = None


class SetReference(Struct):
    model: str
    pairs: Batch | None
    """None: forget the reference and learn anew."""
    now: float = 0.0


class ClearSignals(Struct):
    model: str
    now: float


class TakeOver(Struct):
    """Carry on from another daemon."""

    clock: Clock
    rebuilt: list[str] = []
    """Models whose history has been read again. Their overdue waits end at once, and their signals start afresh."""
    references: dict[str, bytes] = {}
    """By model: see `signals.references.shared`."""


Command = Ingest | Tick | Configure | Forget | SetReference | ClearSignals | TakeOver
