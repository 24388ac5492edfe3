"""A config said back in plain words, so that a slip such as `12m` for twelve months shows before it matters."""

from collections.abc import Iterable, Iterator

from aucwatch.config.model import (
    DAY,
    HOUR,
    MINUTE,
    OPTIONAL_FIELDS,
    Config,
    FieldMapping,
    FileSource,
    Forward,
    KafkaSource,
    Labels,
    Limits,
    ModelSettings,
    ObjectSource,
    ReferenceSpec,
    Source,
    SqlSource,
)


def describe(config: Config) -> str:
    settings = config.settings
    if config.forward:  # It reads no event, so the settings of models do not apply.
        return "\n  ".join(["Forwarder", *_daemon(config)])
    parts = [("Daemon", _daemon(config)), ("Events over HTTP", _mapping(config.mapping))]
    parts += [(_title(source), _source(source)) for source in config.sources]
    parts += [(f"Model {name!r}", _model(model)) for name, model in settings.models.items()]
    parts += [("Every other model" if settings.models else "Every model", _model(settings.defaults))]
    parts += [("Limits", _limits(settings.limits))]
    return "\n\n".join("\n  ".join([title, *lines]) for title, lines in parts)


def describe_model(model: ModelSettings, mapping: FieldMapping) -> list[str]:
    """All that decides one model's figures, and nothing about the daemon or its sources."""
    return [*_mapping(mapping), *_model(model)]


def _duration(seconds: float) -> str:
    """In the largest unit that divides it."""
    if seconds == DAY:
        return "24 hours"
    units = (("day", DAY), ("hour", HOUR), ("minute", MINUTE))
    name, length = next((unit for unit in units if seconds and seconds % unit[1] == 0), ("second", 1.0))
    return f"{seconds / length:,.12g} {name}{'' if seconds == length else 's'}"


def _size(count: int) -> str:
    units = (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))
    name, length = next((unit for unit in units if count and count % unit[1] == 0), ("bytes", 1))
    return f"{count // length:,} {name}"


def _span(pairs: int | None, seconds: float | None) -> str:
    return f"{pairs:,} pairs" if pairs else _duration(seconds or 0)


def _listed(words: Iterable[str], last: str = "and") -> str:
    *others, final = words
    return f"{', '.join(others)} {last} {final}" if others else final


def _quoted(texts: Iterable[str], last: str = "and") -> str:
    return _listed(map(repr, texts), last)


def _daemon(config: Config) -> Iterator[str]:
    host, port = config.listen
    yield f"Listens on {host}, {f'port {port}' if port else 'any free port'}."
    yield f"Keeps its state in {config.state_dir}."
    if tls := config.tls:
        yield f"Serves HTTPS only, with the certificate in {tls.cert_file} and the key in {tls.key_file}."
        if tls.client_ca_file:
            yield f"Clients need a certificate signed by a CA in {tls.client_ca_file}."
    if config.token_file:
        yield f"Writes need the token in {config.token_file}."
    elif config.open or (tls and tls.client_ca_file):
        yield "Writes need no token."
    else:
        yield "Writes need no token on loopback. Beyond it, the daemon generates one."
    if config.write_token_file:
        yield f"The token in {config.write_token_file} may post events, and change nothing else."
    if config.read_token_file:
        yield f"Reading needs a token too. Those in {config.read_token_file} may read, and change nothing."
    if config.open:
        yield "May serve beyond loopback with no token."
    if config.hosts:
        yield f"Also answers to {_listed(config.hosts)}."
    yield f"Logs as {'JSON' if config.log_format == 'json' else 'text'}."
    if config.forward:
        yield from _forward(config.forward)
    else:
        yield f"Exports {_listed(config.gauges) if config.gauges else 'every figure'} as gauges."


def _forward(forward: Forward) -> Iterator[str]:
    yield f"Keeps no windows, and passes all events on to {forward.url}."
    yield f"Holds up to {_size(forward.spool_bytes)} of events that are not yet passed on."
    yield f"Sends the first token in {forward.token_file}." if forward.token_file else "Sends no token."
    if forward.ca_file:
        yield f"Trusts the CAs in {forward.ca_file}."
    if forward.cert_file:
        yield f"Shows the certificate in {forward.cert_file}, with the key in {forward.key_file}."


def _mapping(mapping: FieldMapping) -> Iterator[str]:
    for ours in mapping.fields:
        yield f"Takes {ours} from {_quoted(mapping.theirs(ours))}."
    for name, value in mapping.fill.items():
        yield f"An event with no {'label and no score' if name == 'label' else name} gets the {name} {value!r}."
    yield f"Reads times as {repr(mapping.time_format) if mapping.time_format else 'RFC 3339 or Unix time'}."
    if mapping.timezone != "UTC":
        yield f"A time that names no zone is in {mapping.timezone}."


def _title(source: Source) -> str:
    if isinstance(source, SqlSource):
        return f"Events from the SQL source {source.title!r}"
    if isinstance(source, ObjectSource):
        return f"Events from the objects {source.path}"
    return f"Events from the files {source.path}" if isinstance(source, FileSource) else "Events from Kafka"


def _source(source: Source) -> Iterator[str]:
    if isinstance(source, ObjectSource):
        yield f"Lists them every {_duration(source.every)}, with the credentials in the environment."
    if isinstance(source, SqlSource):
        yield f"Runs its query every {_duration(source.every)}, for new values of {source.cursor!r}."
        yield f"A row may commit up to {_duration(max(source.lookback, DAY))} after one with a higher value."
        yield "The database's URL is not shown."
    if isinstance(source, KafkaSource):
        yield f"Reads {_quoted(source.topics)} at {source.brokers}, in the group {source.group!r}."
        if source.options:
            yield f"Sets {_listed(source.options)}; their values are not shown."
    yield from _mapping(source.mapping)


def _model(model: ModelSettings) -> Iterator[str]:
    spans = (f"the last {_span(w.pairs, w.seconds)}" if w.pairs or w.seconds else "all pairs" for w in model.windows)
    yield f"Windows: {_listed(spans)}."
    if model.segments:
        yield f"Also gives figures for each value of {_quoted(model.segments)}."
    for bins in model.bins:
        yield f"Cuts {bins.field!r} into {_quoted(bins.names)}."
    for name in OPTIONAL_FIELDS:
        if name in model.segments:
            yield f"{name!r} is a segment, so for every model it is not read as the event field of that name."
    if model.tags:
        yield f"Keeps {_quoted(model.tags)} with each prediction."
    if model.group:
        yield f"Also ranks scores within each {model.group!r}."
    if model.features:
        kinds = (f"{each.name!r} ({each.kind})" if each.kind else repr(each.name) for each in model.features)
        yield f"Watches the features {_listed(kinds)}."
    if model.classes:
        yield f"Scores are lists, for the classes {_quoted(model.classes)} in that order."
    else:
        yield f"Positive is {_quoted(model.positive_label, 'or')}; negative is {_quoted(model.negative_label, 'or')}."
        yield f"A higher score points to the {model.higher_score} class."
    if model.ignored_label:
        yield f"The label {_quoted(model.ignored_label, 'or')} takes its prediction out."
    if model.ignored_score:
        yield f"A score of {_listed((f'{score:.12g}' for score in model.ignored_score), 'or')} means not scored."
    if card := model.scorecard:
        yield f"{card.points:g} points are odds of {card.odds:g} to 1, and {card.pdo:g} points double the odds."
    if model.weighted:
        yield "Pairs count by their weights."
    if model.threshold is not None:
        side = "of at least" if model.higher_score == "positive" else "below"
        yield f"A score {side} {model.threshold} is a positive decision."
    yield f"The partial AUC stops at a false positive rate of {model.max_fpr}."
    yield f"Recall and precision are given for the top {model.alert_rate * 100:g}% of scores."
    thresholds = model.gini_thresholds
    yield f"The validation report turns amber at a fall in Gini of {thresholds.amber:g}, and red at {thresholds.red:g}."
    if model.champion is not None:
        yield f"Other versions are compared with version {model.champion!r}."
    yield from _labels(model.labels)
    yield from _drift(model)
    yield f"The history keeps events for {_duration(model.retention)}."
    yield f"A superseded version or a segment is dropped once idle for {_duration(model.retire_after)}."


def _labels(labels: Labels) -> Iterator[str]:
    if "wait" in labels.auto:
        yield "How long labels take is learned from them, and a later label still counts."
    else:
        grace = f", and at least {_duration(labels.grace)} from arrival" if labels.grace else ""
        yield f"A prediction and its label wait {_duration(labels.wait)} for each other{grace}."
    if "release" in labels.auto and labels.release == "on_label":
        yield "A pair counts as soon as it is complete, unless the labels show that this would mislead."
    else:
        moment = "as soon as it is complete" if labels.release == "on_label" else "when its wait is over"
        yield f"A pair counts {moment}."
    if "missing" in labels.auto and ("release" in labels.auto or labels.release == "on_maturity"):
        yield "A prediction that gets no label is dropped, or is a negative if only positives are reported."
    else:
        yield f"A prediction that gets no label {'is dropped' if labels.missing == 'drop' else 'counts as negative'}."
    if "wait" not in labels.auto:
        ages = _listed(_duration(horizon.seconds) for horizon in labels.all_horizons)
        yield f"Predictions are grouped by {labels.period}, and the groups are compared after {ages}."
    if labels.sample < 1:
        yield f"Only {labels.sample * 100:g}% of ids are kept."


def _reference(reference: ReferenceSpec) -> str:
    if reference.file:
        return f"the pairs in {reference.file}"
    if reference.auc:
        return f"an AUC of {reference.auc}"
    if reference.first_pairs or reference.first_seconds:
        return f"each stream's first {_span(reference.first_pairs, reference.first_seconds)}"
    return "learned from the start of each stream"


def _drift(model: ModelSettings) -> Iterator[str]:
    drift = model.drift
    if not drift.enabled:
        yield "Drift is not watched."
        return
    yield f"The reference is {_reference(model.reference)}."
    budget = _span(drift.false_alarm_pairs, drift.false_alarm_seconds)
    yield f"The signals are tuned to catch a fall in AUC of {drift.min_drop}; a smaller one can fire too, later."
    yield f"The budget is one false alarm in {budget}."
    if drift.dependence is not None:
        yield f"Pairs are taken to be {drift.dependence:g} times as noisy as independent ones."
    yield f"The distribution of scores is {'watched too' if drift.scores else 'not watched'}."
    if drift.scores and drift.scores_baseline != "auto":
        baseline = "the reference's" if drift.scores_baseline == "reference" else "each stream's own first ones"
        yield f"Scores are compared with {baseline}."
    if drift.scores and drift.psi is not None:
        yield f"They count as shifted from a PSI of {drift.psi:g}."
    yield f"The AUC that the scores alone predict is {'watched too' if drift.expected else 'not watched'}."
    if model.watches_early:
        yield "Each positive label is judged as it arrives, for an early warning."


def _limits(limits: Limits) -> Iterator[str]:
    yield f"{_size(limits.body_bytes)} in a request and {_size(limits.line_bytes)} in an event."
    yield f"{_size(limits.text_bytes)} in an id, model, version or segment value."
    yield f"{limits.versions:,} versions, {limits.segments:,} segment streams, {limits.ids:,} ids."
    yield f"{limits.window_pairs:,} pairs in a time window."
    history = _size(limits.history_bytes) if limits.history_bytes else "8 GiB, or half of the space open to it,"
    yield f"{history} for the history."
    yield f"Events up to {_duration(limits.future)} in the future."
    yield f"Writes stop when less than {_size(limits.free_disk_bytes)} of disk is free."
