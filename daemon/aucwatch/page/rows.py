"""A stream in one line, and the order of such lines. Call inside `Engine.reading`."""

from msgspec import Struct

from aucwatch.engine.engine import Engine
from aucwatch.export.windows import figures_of
from aucwatch.streams.stream import Stream


class Row(Struct, omit_defaults=True):
    model: str
    version: str
    segment: str
    window: str
    pairs: int
    auc: float | None = None
    reference: float | None = None
    firing: list[str] = []
    superseded: bool = False
    figures: dict[str, float] = {}
    """Only in comparisons."""


def row_of(engine: Engine, stream: Stream, name: str, superseded: set[int]) -> Row:
    """O(1), unless the window has changed and is weighted or multiclass."""
    key, window = stream.key, stream.windows[name]
    version = engine.catalog.version(key.model, key.version)
    return Row(
        *key,
        window=name,
        pairs=len(window),
        auc=window.auc if stream.binary else figures_of(engine, stream, name, frozenset()).get("auc"),
        reference=engine.signals.reference_auc(key.model, key.segment),
        firing=[signal for signal, on in engine.signals.status(key).firing.items() if on],
        superseded=version is not None and version.serial in superseded,
    )


def worst_first(row: Row) -> tuple[object, ...]:
    """Firing, with whole streams before their segments; then by drop, which is 0 without a reference; then by AUC."""
    drift = 0 if row.auc is None or row.reference is None else row.auc - row.reference
    standing = row.auc is None, drift, row.auc or 0
    firing_segment = bool(row.firing and row.segment)
    return not row.firing, row.superseded, firing_segment, standing, row.model, row.version, row.segment
