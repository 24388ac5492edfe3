"""Send files one after another, and say what became of their events."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from msgspec.structs import replace

from aucwatch.commands.send.chunks import chunks, identity, requests
from aucwatch.commands.send.report import Warned
from aucwatch.commands.send.sender import Delivered, Sender
from aucwatch.config.model import FieldMapping, Settings
from aucwatch.config.spelling import plain
from aucwatch.decode import RawBatch
from aucwatch.decode.raw import listed
from aucwatch.errors import Failure
from aucwatch.replay.inputs import Input, InputWarnings, total_bytes
from aucwatch.replay.terminal import Bar, counted, progress_bar, say, show


@dataclass
class _Sums:
    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    corrected: int = 0
    conflicting: int = 0
    late: int = 0
    unscored: int = 0
    unconfirmed: int = 0
    """Counted as accepted, though the reply that would have told duplicates apart was lost."""

    def add(self, delivered: Delivered) -> None:
        receipt = delivered.receipt
        own = receipt.duplicates if delivered.repeated else 0
        self.accepted += receipt.accepted + own
        self.duplicates += receipt.duplicates - own
        self.rejected += receipt.rejected
        self.corrected += receipt.corrected
        self.conflicting += receipt.conflicting
        self.late += receipt.late
        self.unscored += receipt.unscored
        self.unconfirmed += own

    def __str__(self) -> str:
        text = f"{self.accepted:,} accepted, {counted(self.duplicates, 'duplicate')}, {self.rejected:,} rejected"
        rare = {"corrected": self.corrected, "conflicting": self.conflicting, "late": self.late}
        more = ", ".join(f"{count:,} {kind}" for kind, count in (rare | {"unscored": self.unscored}).items() if count)
        return f"{text} ({more})" if more else text


def _require_version(source: Input, names: Sequence[str], named: Mapping[str, Sequence[str]]) -> None:
    """Scores that went without their version would count a second time once the flag was mended."""

    def has(ours: str) -> bool:
        theirs = named.get(ours, [ours])[0]
        return not {plain(theirs), plain(theirs.partition(".")[0])}.isdisjoint(map(plain, names))

    if "version" in named and has("score") and not has("version"):
        raise Failure(
            f"{source.name}: there is no version column {named['version'][0]!r}; it has {listed(names)}. "
            "Mend --version-column, or give these scores a version with --set version=NAME"
        )


def _tell(delivered: Delivered, warnings: InputWarnings) -> None:
    receipt, (first, *others) = delivered.receipt, delivered.request.chunks
    places = delivered.request.file_lines() if receipt.errors else {}
    for error in receipt.errors:
        chunk, line = places.get(error.line, (first, first.lines[0]))
        warnings.reject(chunk.source, [replace(error, line=line)])
    warnings.warn(first.source, receipt.warnings, f" to {others[-1].source.name}" if others else "")


def upload(
    shares: Sequence[tuple[Sender, Sequence[Input]]],
    fill: dict[str, str],
    again: bool,
    warned: Callable[[], Warned] = Warned,
    named: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Files that call the id differently have different senders."""
    sums, warnings, before = _Sums(), InputWarnings(), warned()
    mapping, settings = FieldMapping(fill=fill), Settings()

    def raw_batches(source: Input, bar: Bar) -> Iterator[RawBatch]:
        for raw in source.raw_batches(mapping, settings, bar, whole=True):
            if named and "version" not in fill:
                _require_version(source, raw.names, named)
            warnings.warn(source, raw.notices)
            warnings.reject(source, raw.rejections)
            sums.rejected += len(raw.rejections)
            yield raw

    try:
        with progress_bar() as bar:
            bar.begin("Sending", total_bytes([source for _, inputs in shares for source in inputs]))
            for sender, inputs in shares:
                files = (chunks(source, raw_batches(source, bar), identity(source, fill), again) for source in inputs)
                for delivered in chain.from_iterable(map(sender.deliver, requests(chain.from_iterable(files)))):
                    sums.add(delivered)
                    _tell(delivered, warnings)
    except Failure as error:
        if sums.accepted or sums.duplicates:
            raise Failure(f"{error}. Until then: {sums}") from None
        raise
    except KeyboardInterrupt:
        say(f"Interrupted. Until then: {sums}.")
        raise

    show(f"{sums}.\n")
    warnings.warn_of_report(*warned().since(before))
    if sums.unconfirmed:
        say(
            f"The reply for {counted(sums.unconfirmed, 'event')} was lost. A retry showed that the daemon has them, "
            "once; any duplicates among them are counted here as accepted."
        )
    if sums.conflicting:
        say(
            f"Not applied: {counted(sums.conflicting, 'conflicting label')}, for ids that have another. "
            "To correct those ids, send the file with --replace."
        )
    if sums.late:
        say(
            f"Not applied: {counted(sums.late, 'late label')}, past labels.wait. "
            "They are kept, and count if it is raised or set to auto."
        )
    if sums.duplicates and not again:
        say("Duplicates are ids that the daemon has seen, or rows of a file that was sent before (see --again).")
    if not (sums.accepted or sums.duplicates or sums.unscored):
        raise warnings.nothing_usable()
