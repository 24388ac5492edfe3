"""The validation report: its sections and the page as one file, with the data and the chart library inside."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Raw, json

from aucwatch.commit.rejections import PlacedRejection
from aucwatch.config.model import Config
from aucwatch.export.view import View
from aucwatch.monitor.stream import StreamKey
from aucwatch.page.detail import read_detail
from aucwatch.page.document import document
from aucwatch.page.history import AucHistory
from aucwatch.page.overview import read_overview
from aucwatch.page.validation import read_validation

DETAIL_BYTES = 3_000_000
LISTED_STREAMS = 5_000
_WHOLE_STREAMS_FIRST = 10


def html_report(
    view: View,
    history: AucHistory,
    title: str = "Replay",
    rejections: Iterable[PlacedRejection] = (),
    *,
    periods: Sequence[Mapping[str, Any]] | None = None,
    config: Config | None = None,
) -> str:
    """Save it as UTF-8. Streams are listed worst first, and get charts in that order until `DETAIL_BYTES` are used.

    `rejections` are a few examples, oldest first, whose time may be NaN. `periods` are the rows of that name in
    `replay --json`; without them, the vintages are the cohorts. `config` tells how the events' fields were read.
    """
    rejections = list(rejections)
    validation = read_validation(view, rejections, periods, config)
    details, size, overview = [], 0, read_overview(view, rejections)
    del overview["streams"][LISTED_STREAMS:]
    keys = [StreamKey(row.model, row.version, row.segment) for row in overview["streams"]]
    wholes = [key for key in keys if not key.segment][:_WHOLE_STREAMS_FIRST]
    for key in dict.fromkeys(keys[:1] + wholes + keys):
        if size >= DETAIL_BYTES:
            break
        for spec in view.settings.of(key.model).windows:
            details.append(Raw(encoded := json.encode(read_detail(view, history, key, spec.name))))
            size += len(encoded)
    saved = {"overview": overview, "details": details, "validation": validation}
    # A file's name may hold bytes that are no UTF-8.
    return document(title.encode(errors="replace").decode(), saved)
