"""Drift episodes in words: how often would this have paged me?"""

from collections import Counter
from collections.abc import Iterator, Sequence

from aucwatch.export.report import Report
from aucwatch.replay.terminal import counted
from aucwatch.signals import DriftEvent

Episode = tuple[DriftEvent, DriftEvent | None]
"""A fire, and its clear if that has come."""


def stream_name(model: str, version: str = "", segment: str = "") -> str:
    return ", ".join(filter(None, [f"model {model}", version and f"version {version}", segment]))


def drift_lines(report: Report) -> Iterator[str]:
    episodes = _episodes(report.drift)
    if episodes:
        yield f"Drift: {counted(len(episodes), 'episode')}."
        for place, in_segment in ("Whole streams", False), ("Segments", True):
            if signals := Counter(fire.signal for fire, _ in episodes if bool(fire.segment) == in_segment):
                yield f"  {place}: {', '.join(f'{count:,} {signal}' for signal, count in signals.items())}."
    elif any(status.firing for status in report.signals.values()):
        yield "Drift: no signal fired."
    else:
        yield "Drift: no signal was watching."
    for found in report.references:
        if not found.segment:
            state = f"{int(found.progress * 100)}% learned" if found.auc is None else f"AUC {found.auc:.4f}"
            origin = "" if found.auc is None else f" ({found.origin})"
            yield f"  Reference of {stream_name(found.model)}: {state}{origin}."
    for episode in episodes:
        yield ""
        yield from _episode_lines(*episode)


def _episodes(events: Sequence[DriftEvent]) -> list[Episode]:
    episodes: list[Episode] = []
    firing: dict[tuple[str, ...], int] = {}
    for event in events:
        key = event.model, event.version, event.segment, event.signal
        if event.kind == "fire":
            firing[key] = len(episodes)
            episodes.append((event, None))
        elif (at := firing.pop(key, None)) is not None:
            episodes[at] = episodes[at][0], event
    return episodes


def _episode_lines(fire: DriftEvent, clear: DriftEvent | None) -> Iterator[str]:
    def at(time: str | None, number: int) -> str:
        place = f"{'score' if fire.signal == 'scores' else 'pair'} {number:,}"
        return f"{time} ({place})" if time else f"at {place}"

    size = "scores shifted" if fire.signal == "scores" else "AUC fell"
    if fire.drop is not None:
        size += f" by {fire.drop:.3f}"
    if fire.psi is not None:
        size += f", PSI {fire.psi:.2f}"
    yield f"{fire.signal}: {stream_name(fire.model, fire.version, fire.segment)}: {size}"
    if fire.onset_event is not None:
        yield f"  began    {at(fire.onset_time, fire.onset_event)}"
    yield f"  fired    {at(fire.time, fire.event)}"
    yield f"  cleared  {at(clear.time, clear.event)}" if clear else "  still firing at the end"
    if fire.segments:
        yield f"  fell most in {', '.join(f'{found.segment} ({found.drop:.3f})' for found in fire.segments)}"
