"""The JSON Schema for editors. After changing a key: python -m aucwatch.config.schema > config/schema.json"""

import json

from aucwatch.config.keys import CONFIG, MODEL
from aucwatch.config.kinds import Schema


def json_schema() -> Schema:
    model = {"$ref": "#/definitions/model"}
    properties = dict(CONFIG.schema["properties"])
    properties["defaults"] = {"description": CONFIG.keys["defaults"].help, "allOf": [model]}
    properties["models"] = properties["models"] | {"additionalProperties": model}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "aucwatch config",
        **CONFIG.schema,
        "properties": properties,
        "definitions": {"model": MODEL.schema},
    }


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
