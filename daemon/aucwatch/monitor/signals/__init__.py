"""References, and the drift signals of every binary stream. No clock and no I/O.

`signals` hands each step to `references` and then to `detectors`, which runs every signal in `kinds`. What fires goes
to `episodes`, with `blame`.

Nothing in here depends on how events were cut into steps: where one stream bears on another, as when one version
completes the reference that all are judged by, it does so from a given row of the step on.
"""

from aucwatch.monitor.signals.records import DriftEvent, ReferenceStatus, SegmentDrop, StreamStatus
from aucwatch.monitor.signals.signals import Signals

__all__ = ["DriftEvent", "ReferenceStatus", "SegmentDrop", "Signals", "StreamStatus"]
