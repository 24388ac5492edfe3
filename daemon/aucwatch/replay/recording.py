"""What a replay has read, kept so that it can run again.

The history in a report takes several times as long as the figures, so `to_html` gets a second run. By then a frame may
have changed, and a stream is used up.
"""

import weakref
from collections.abc import Iterator

from aucwatch.decode import Checked
from aucwatch.events import Batch, Rejection
from aucwatch.replay.spool import Extent, Spool
from aucwatch.service.references import ReferenceFiles


class Recording:
    def __init__(self) -> None:
        self.references: tuple[ReferenceFiles, list[str]] | None = None
        """With the warnings about them."""
        self._inputs: dict[str, list[tuple[Extent, list[list[Rejection]], list[str]]]] = {}
        self._spool = Spool()
        weakref.finalize(self, self._spool.close)

    def checked(self, name: str, fresh: Iterator[Checked]) -> Iterator[Checked]:
        """An input's events. `fresh` is read only the first time."""
        if name in self._inputs:
            for extent, rejections, notices in self._inputs[name]:
                yield Checked(batch := self._spool.get(extent, Batch), [len(batch)], rejections, notices)
            return
        parts = self._inputs[name] = []
        for checked in fresh:
            parts.append((self._spool.put(checked.batch), checked.rejections, checked.notices))
            yield checked
