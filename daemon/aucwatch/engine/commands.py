"""All that can change the engine. Commands are stored in the journal: add fields with defaults, and rename none."""

from msgspec import Struct

from aucwatch.clock import Clock
from aucwatch.config.model import Settings
from aucwatch.events import Batch


class Ingest(Struct, tag="ingest"):
    """Apply events; or, without any, let time pass."""

    clock: Clock
    batch: Batch | None = None
    rejected: dict[str, int] = {}
    """Events that decoding rejected, by reason. They are only counted, as are those of a `repeated` request."""
    repeated: int = 0
    end_waits: bool = True
    """Ending waits has a fixed cost, so a busy daemon does not ask for it with every batch."""


class Configure(Struct, tag="configure"):
    now: float
    settings: Settings
    reference_files: list[tuple[str | None, Batch]] = []
    """The pairs of each model's `reference.file`; None stands for the defaults."""


class Forget(Struct, tag="forget"):
    """Forget whole models, or one version of them."""

    models: list[str]
    version: str | None = None


class SetReference(Struct, tag="set_reference"):
    model: str
    pairs: Batch | None
    """None: forget the reference and learn anew."""
    now: float = 0.0


class TakeOver(Struct, tag="take_over"):
    """Carry on from another daemon."""

    clock: Clock
    rebuilt: list[str] = []
    """Models whose history has been read again. Their overdue waits end at once, and their signals start afresh."""
    references: dict[str, bytes] = {}
    """By model: see `signals.portable`."""


Command = Ingest | Configure | Forget | SetReference | TakeOver
