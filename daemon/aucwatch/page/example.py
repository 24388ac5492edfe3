"""The start of a command that sends one event, spelled as the config reads events."""

import json
import shlex
from typing import Any

from aucwatch.config.model import DEFAULT_MODEL, Config


def curl_arguments(config: Config) -> str:
    """All but the URL, which only the browser knows."""
    settings = config.settings.of(config.mapping.fill.get("model", DEFAULT_MODEL))
    values: dict[str, Any] = {"score": 0.93, "label": settings.positive_label[0]}
    if values["label"] == "1":
        values["label"] = 1
    if classes := settings.classes:
        values = {"score": [0.9] + [round(0.1 / (len(classes) - 1), 4)] * (len(classes) - 1), "label": classes[0]}
    event = {config.mapping.fields.get(name, name): value for name, value in values.items()}
    token = '-H "Authorization: Bearer $TOKEN" ' if config.token_file else ""
    return f"curl {token}-d {shlex.quote(json.dumps(event))}"
