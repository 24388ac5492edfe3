"""Drift episodes in words: how often would this have paged me?"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from aucwatch.export.report import Report
from aucwatch.signals import DriftEvent, ReferenceStatus
from aucwatch.signals.episodes import episodes_of
from aucwatch.signals.references.notices import reference_notices
from aucwatch.terminal.output import counted


def stream_name(model: str, version: str = "", segment: str = "") -> str:
    return ", ".join(filter(None, [f"model {model}", version and f"version {version}", segment]))


def drift_lines(report: Report) -> Iterator[str]:
    episodes = [(each.fire, each.clear) for each in episodes_of(report.drift)]
    if episodes:
        yield f"Drift: {counted(len(episodes), 'episode')}."
        for place, in_segment in ("Whole streams", False), ("Segments", True):
            if signals := Counter(fire.signal for fire, _ in episodes if bool(fire.segment) == in_segment):
                yield f"  {place}: {', '.join(f'{count:,} {signal}' for signal, count in signals.items())}."
    elif "level" in (watching := {signal for status in report.signals.values() for signal in status.firing}):
        yield "Drift: no signal fired."
    else:
        yield f"Drift: the AUC was not watched{'; the scores signal did not fire' if watching else ''}."
    references: dict[str, list[ReferenceStatus]] = defaultdict(list, {key.model: [] for key in report.signals})
    for found in report.references:
        references[found.model].append(found)
    for model, statuses in references.items():
        yield from _reference_lines(model, statuses)
    cleared: dict[tuple[str, ...], int] = {}
    for fire, clear in episodes:
        yield ""
        yield from _episode_lines(fire, clear)
        # The onsets of the other signals are only the starts of windows.
        if fire.signal == "sequential" and (fire.onset_event or fire.event) < cleared.get(fire.source, 0):
            yield "  began before the last one cleared, so it is probably the same drop"
        cleared[fire.source] = clear.event if clear else 0


def _reference_lines(model: str, statuses: Sequence[ReferenceStatus]) -> Iterator[str]:
    if not statuses:
        yield f"  The AUC of {stream_name(model)} was not watched: drift.enabled is false."
    # A multiclass model has a reference for each class, and none for its whole stream.
    whole = [found for found in statuses if not found.segment]
    for found in whole or statuses:
        state = f"{int(found.progress * 100)}% learned, too little to watch the AUC"
        if found.auc is not None:
            state = f"AUC {found.auc:.4f} ({found.origin}){'; sequential had not started' * (found.progress < 1)}"
        yield f"  Reference of {stream_name(model, segment=found.segment)}: {state}."
    yield from (f"    {notice}" for notice in reference_notices(statuses, multiclass=not whole))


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
