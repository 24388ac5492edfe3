"""The score bands of windows."""

from collections.abc import Iterable, Iterator
from typing import Any

from aucsketch.figures import score_bands
from aucwatch.export.figures import contents_of, table_of
from aucwatch.export.view import View
from aucwatch.monitor.stream import Stream, options_of


def read_bands(view: View, windows: Iterable[tuple[Stream, str]]) -> Iterator[dict[str, Any]]:
    """One item for each window of a binary stream."""
    chosen = [(stream, name) for stream, name in windows if stream.binary]
    for (stream, name), contents in zip(chosen, view.window_copies(chosen, contents_of), strict=True):
        bands = score_bands(table_of(contents), options_of(stream.settings))
        yield stream.key._asdict() | {"window": name, "bands": bands}
