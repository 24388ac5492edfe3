"""Drift in words: was the model watched, how often would it have paged me, and why?"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from aucwatch.export.cautions import is_whole, why_unarmed
from aucwatch.export.models import ModelSignals
from aucwatch.export.report import Report
from aucwatch.monitor.signals import ReferenceStatus, StreamStatus
from aucwatch.monitor.signals.incidents import FALLS, Incident, figures_of, size_of
from aucwatch.monitor.signals.records import Unarmed
from aucwatch.monitor.signals.references.state import reference_notices
from aucwatch.monitor.stream import ALL_VERSIONS
from aucwatch.replay.terminal import counted

_NAMED_PLACES = 3


def stream_name(model: str, version: str = "", segment: str = "") -> str:
    whose = f"model {model}{' as a whole' if version == ALL_VERSIONS else f', version {version}' if version else ''}"
    return f"{whose}, {segment}" if segment else whose


def watch_lines(report: Report) -> Iterator[str]:
    """Each model's reference, what watches it, and then what does not yet."""
    references: dict[str, list[ReferenceStatus]] = defaultdict(list, {key.model: [] for key in report.signals})
    for found in report.references:
        references[found.model].append(found)
    armed = defaultdict[str, set[str]](set)
    for (model, _, segment), status in _statuses(report):
        armed[model] |= status.firing.keys() if is_whole(segment, report.settings.of(model)) else set()
    for model, statuses in references.items():
        if signals := sorted(armed[model], key=lambda signal: (signal not in FALLS, signal)):
            yield f"  Watching {stream_name(model)}: {', '.join(signals)}."
        yield from _reference_lines(model, statuses)
    yield from _unarmed_lines(report)


def _statuses(report: Report) -> Iterator[tuple[tuple[str, str, str], ModelSignals | StreamStatus]]:
    """Of models as a whole, and of versions that serve: the others will not arm."""
    retired = {(version.model, version.name) for version in report.versions if version.serial in report.superseded}
    yield from (((each.model, ALL_VERSIONS, each.segment), each) for each in report.models.signals)
    yield from ((key, status) for key, status in report.signals.items() if key[:2] not in retired)


def drift_line(report: Report) -> str:
    watched = report.models.watched(report.signals)
    unwatched = ", ".join(stream_name(model) for model, armed in watched.items() if not armed)
    if report.incidents:
        episodes = sum(len(incident.episodes) for incident in report.incidents)
        found = f"{counted(len(report.incidents), 'incident')}, from {counted(episodes, 'episode')}"
    elif any(watched.values()):
        found = "no armed signal fired" if unwatched or any(_unarmed_lines(report)) else "no signal fired"
    else:
        armed = " and ".join(sorted({signal for status in report.signals.values() for signal in status.firing}))
        return f"Drift: the AUC was not watched{f'; {armed} did not fire' if armed else ''}."
    return f"Drift: {found}.{f' The AUC of {unwatched} was not watched.' if unwatched else ''}"


def _reference_lines(model: str, statuses: Sequence[ReferenceStatus]) -> Iterator[str]:
    if not statuses:
        yield f"  The AUC of {stream_name(model)} was not watched: drift.enabled is false."
    # A multiclass model has a reference for each class, and none for its whole stream.
    whole = [found for found in statuses if not found.segment]
    for found in whole or statuses:
        state = f"{int(found.progress * 100)}% learned"
        if found.auc is not None:
            state = f"AUC {found.auc:.4f} ({found.origin})"
        yield f"  Reference of {stream_name(model, segment=found.segment)}: {state}."
    yield from (f"    {notice}" for notice in reference_notices(statuses, multiclass=not whole))


def _unarmed_lines(report: Report) -> Iterator[str]:
    """Of whole streams and classes. Segments can be thousands."""
    versions = Counter(version.model for version in report.versions)
    alike: dict[tuple[str, Unarmed], dict[str, None]] = defaultdict(dict)
    for (model, version, segment), status in _statuses(report):
        if is_whole(segment, report.settings.of(model)):
            name = stream_name(model, version if versions[model] > 1 else "")
            for signal, why in status.unarmed.items():
                alike[f"{'classes of ' * bool(segment)}{name}", why][signal] = None
    for (place, why), signals in alike.items():
        yield f"  Not armed for {place}: {', '.join(signals)}, because {why_unarmed(why)}."


def incident_lines(number: int, incident: Incident) -> Iterator[str]:
    lead, episodes = incident.lead, incident.episodes
    own = [each for each in episodes if each.fire.source == lead.source]

    def at(time: str | None, count: int) -> str:
        place = f"{'pair' if lead.signal in ('sequential', 'level') else 'score'} {count:,}"
        return f"{time} ({place})" if time else f"at {place}"

    yield f"Incident {number}: {stream_name(lead.model, lead.version, lead.segment)}: {incident.title}"
    yield f"  {incident.explanation}"
    if lead.onset_scored_time not in (None, lead.onset_time):
        yield f"  The first affected predictions were made about {lead.onset_scored_time}."
    if lead.onset_event is not None:
        yield f"  began    {at(lead.onset_time, lead.onset_event)}{' or later' * (lead.signal == 'level')}"
    for each in own:
        again = "" if each.fire is lead else f" again: {size_of(each.fire, each.fire.drop)}"
        yield f"  fired    {at(each.fire.time, each.fire.event)}, by {lead.signal}{again}"
        yield f"  cleared  {at(each.clear.time, each.clear.event)}" if each.clear else "  still firing at the end"
    if any(lead.versions) and (incident.cause != "version" or len(lead.versions) > 1):
        yield f"  shows most in version {', '.join(lead.versions)}"
    for fallen in lead.slices:
        before = "" if fallen.reference_auc is None else f", from {fallen.reference_auc:.3f}"
        yield f"  fell where {fallen.name}" + ("" if fallen.auc is None else f": AUC {fallen.auc:.3f}{before}")
    if lead.slices_summary and not lead.slices:
        yield f"  {lead.slices_summary}"
    if incident.features:
        yield "  features that changed:"
        yield from (f"    {each.feature}: {figures_of(each)}" for each in incident.features)
    if len(episodes) > 1:
        signals = Counter(each.fire.signal for each in episodes)
        first = episodes[0].fire
        since = f"; the first was {first.signal}, at {first.time}" if first.time and first is not lead else ""
        yield f"  episodes: {', '.join(f'{count:,} {signal}' for signal, count in signals.items())}{since}"
    if own[-1].clear and (still := [each.fire for each in episodes if not each.clear]):
        names = [f"{fire.signal} for {stream_name(*fire.source[:3])}" for fire in still[:_NAMED_PLACES]]
        more = f"; and {len(still) - len(names):,} more" * (len(still) > len(names))
        yield f"  not cleared: {'; '.join(names)}{more}"
