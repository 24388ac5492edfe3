"""Which episodes are one incident."""

from aucwatch.monitor.signals.incidents import incidents_of
from aucwatch.monitor.signals.records import DriftEvent


def timeline(*steps):
    named = [dict(zip(("kind", "signal", "segment"), [*step.split(), ""], strict=False)) for step in steps]
    return [
        DriftEvent(model="m", version="1", event=n, time=str(n), onset_event=n, **step) for n, step in enumerate(named)
    ]


def test_a_segment_that_never_clears_draws_in_no_later_fall():
    first = "fire sequential", "fire level year=2017", "fire level", "clear level", "clear sequential"
    incidents = incidents_of(timeline(*first, "fire level", "clear level"))
    assert [(len(each.episodes), each.ended is None) for each in incidents] == [(3, True), (1, False)]
