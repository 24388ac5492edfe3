"""The start of a command that sends enough events for a first AUC, spelled as the config reads events."""

import json
import shlex
from typing import Any

from aucwatch.config.model import DEFAULT_MODEL, Config, ModelSettings

_PAIRS = (0.9, True), (0.7, False), (0.6, True), (0.2, False)


def curl_arguments(config: Config) -> str:
    """All but the URL, which only the browser knows."""
    settings = config.settings.of(config.mapping.fill.get("model", DEFAULT_MODEL))
    score, label = (config.mapping.fields.get(name, name) for name in ("score", "label"))
    events = ",\n  ".join(json.dumps({score: pair[0], label: pair[1]}) for pair in _pairs(settings))
    token = '-H "Authorization: Bearer $TOKEN" ' if config.token_file else ""
    return f"curl {token}-d {shlex.quote(f'[{events}]')}"


def _pairs(settings: ModelSettings) -> list[tuple[Any, Any]]:
    if classes := settings.classes:
        rest = round(0.1 / (len(classes) - 1), 4)
        return [([0.9 if each == label else rest for each in classes], label) for label in classes[:3]]
    labels = settings.positive_label[0], settings.negative_label[0]
    high, low = (int(each) if each in ("0", "1") else each for each in labels)
    if settings.higher_score == "negative":
        high, low = low, high
    return [(score, high if is_high else low) for score, is_high in _PAIRS]
