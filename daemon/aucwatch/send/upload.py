"""Send files one after another, and say what became of their events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from aucwatch.config.model import Reading, Settings
from aucwatch.decode import Draft
from aucwatch.errors import Failure
from aucwatch.replay.inputs import Complaints, Input, total_bytes
from aucwatch.replay.terminal import Bar, counted, progress_bar, say, show
from aucwatch.send.chunks import chunks, identity
from aucwatch.send.courier import Courier, Delivered


@dataclass
class _Tally:
    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    unconfirmed: int = 0
    """Counted as accepted, though the reply that would have told duplicates apart was lost."""

    def add(self, delivered: Delivered) -> None:
        receipt = delivered.receipt
        own = receipt.duplicates if delivered.repeated else 0
        self.accepted += receipt.accepted + own
        self.duplicates += receipt.duplicates - own
        self.rejected += receipt.rejected
        self.unconfirmed += own

    def __str__(self) -> str:
        return f"{self.accepted:,} accepted, {counted(self.duplicates, 'duplicate')}, {self.rejected:,} rejected"


def upload(inputs: Sequence[Input], courier: Courier, fill: dict[str, str], again: bool) -> None:
    tally, complaints = _Tally(), Complaints()

    def drafts(source: Input, bar: Bar) -> Iterator[Draft]:
        for draft in source.drafts(Reading(fill=fill), Settings(), bar, whole=True):
            complaints.warn(source, draft.notices)
            complaints.reject(source, draft.rejections)
            tally.rejected += len(draft.rejections)
            yield draft

    try:
        with progress_bar() as bar:
            bar.begin("Sending", total_bytes(inputs))
            for source in inputs:
                for chunk in chunks(drafts(source, bar), identity(source, fill, again)):
                    for delivered in courier.deliver(chunk):
                        tally.add(delivered)
                        complaints.reject(source, delivered.receipt.errors)
    except Failure as error:
        if tally.accepted or tally.duplicates:
            raise Failure(f"{error}. Until then: {tally}") from None
        raise
    except KeyboardInterrupt:
        say(f"Interrupted. Until then: {tally}.")
        raise

    show(f"{tally}.\n")
    if tally.unconfirmed:
        say(
            f"The reply for {counted(tally.unconfirmed, 'event')} was lost. A retry showed that the daemon has them, "
            "once; any duplicates among them are counted here as accepted."
        )
    if tally.duplicates and not again:
        say("Duplicates are ids that the daemon has seen, or parts of a file sent in the last day (see --again).")
    if not tally.accepted and not tally.duplicates:
        raise complaints.nothing_usable()
