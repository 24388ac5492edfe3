"""Refuse settings under which the state already held would mean something else."""

from aucwatch.config.model import ModelSettings, Settings
from aucwatch.errors import ConfigError
from aucwatch.events import outcomes
from aucwatch.monitor.engine import Engine
from aucwatch.monitor.version import Version


def check_meaning(engine: Engine, settings: Settings) -> None:
    engine.catch_up()
    for version in engine.catalog.versions.values():
        if key := _reinterpreting_key(version, engine.settings.of(version.model), settings.of(version.model)):
            raise ConfigError(
                f"changing {key} would reinterpret what is stored for the model {version.model!r}. Undo the change; or "
                "first forget the model under the old config (DELETE /v1/streams?model=NAME), or use a new state_dir"
            )


def _reinterpreting_key(version: Version, old: ModelSettings, new: ModelSettings) -> str | None:
    if not version.predictions:
        return None
    for key in ("classes", "higher_score", "weighted"):
        if getattr(old, key) != getattr(new, key):
            return key
    # Spellings are free to change until a label has been read by them; after that, they can be added and removed.
    if version.labelled or version.ignored or any(version.delays):
        before, after = outcomes(old), outcomes(new)
        kept = {outcome for spelling, outcome in before.items() if after.get(spelling) == outcome}
        flipped = any(after.get(spelling, outcome) != outcome for spelling, outcome in before.items())
        if flipped or not kept >= {0, 1}:
            return "positive_label, negative_label or ignored_label"
    return None
