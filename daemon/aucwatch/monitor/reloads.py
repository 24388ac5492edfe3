"""What a change of config means for a model: nothing, a recompute, or a refusal."""

import math

from aucwatch.config.model import ModelSettings, Settings
from aucwatch.errors import ConfigError
from aucwatch.events import outcomes
from aucwatch.history.history import STRAYS, History
from aucwatch.monitor.follower import Follower

_READ_ONLY = (
    "max_fpr",
    "threshold",
    "alert_rate",
    "scorecard",
    "gini_thresholds",
    "tags",
    "retention",
    "retire_after",
)
_READ_ON_ARRIVAL = ("positive_label", "negative_label", "ignored_label", "ignored_score", "bins", "features")
"""A change of these keys, or of those above, calls for no recompute."""


def shape(settings: Settings, model: ModelSettings, follower: Follower) -> tuple[object, ...]:
    """All that a model's windows, cohorts and signals depend on."""
    labels = model.labels
    # To stop passing over late labels changes nothing, if none has come.
    cutoff = labels.cutoff if follower.late or follower.labels.cutoff == math.inf else None
    policy = labels.release, labels.missing, labels.wait, cutoff, labels.undecided, labels.slow
    cohorts = labels.period, labels.all_horizons, labels.sampled and (labels.slow or labels.release == "on_maturity")
    keys = [
        getattr(model, key) for key in model.__struct_fields__ if key not in ("labels", *_READ_ONLY, *_READ_ON_ARRIVAL)
    ]
    return *policy, *cohorts, *keys, settings.timezone, settings.limits.window_pairs, settings.limits.segments


def cohort_shape(settings: Settings, model: ModelSettings) -> tuple[object, ...]:
    return model.labels.period, model.labels.release, settings.timezone


def reinterpreting_key(has_labels: bool, old: ModelSettings, new: ModelSettings) -> str | None:
    for key in ("classes", "higher_score", "weighted"):
        if getattr(old, key) != getattr(new, key):
            return key
    # Spellings are free to change until a label has been read by them; after that, they can be added and removed.
    if has_labels:
        before, after = outcomes(old), outcomes(new)
        kept = {outcome for spelling, outcome in before.items() if after.get(spelling) == outcome}
        flipped = any(after.get(spelling, outcome) != outcome for spelling, outcome in before.items())
        if flipped or not kept >= {0, 1}:
            return "positive_label, negative_label or ignored_label"
    return None


def check_meaning(history: History, settings: Settings) -> None:
    """Refuse settings under which the state already held would mean something else."""
    for model in history.models.keys() - {STRAYS} - history.manifest.shelved:
        scorers = [history.manifest.scorers[serial] for serial in history.models[model].versions]
        has_labels = any(each.last_label > -math.inf for each in scorers)
        key = reinterpreting_key(has_labels, history.settings.of(model), settings.of(model))
        if key and any(each.scored for each in scorers):
            raise ConfigError(
                f"changing {key} would reinterpret what is stored for the model {model!r}. Undo the change; or "
                "first forget the model under the old config (DELETE /v1/streams?model=NAME), or use a new "
                "state_dir"
            )
