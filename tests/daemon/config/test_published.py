"""The examples, the JSON Schema and the reference in the docs, held to the code."""

import json
import re

import jsonschema
import pytest
import yaml

from aucwatch.config.describe import describe
from aucwatch.config.keys import CONFIG, MAPPING, SOURCES, json_schema
from aucwatch.config.kinds import dotted
from aucwatch.config.load import load_config
from aucwatch.config.model import MODEL
from tests.support.outside import ROOT

DOCS = (ROOT / "docs/reference/configuration.md").read_text()
EXAMPLES = {path.name: path for path in sorted((ROOT / "config").glob("*.yaml"))}


def table(keys):
    rows = (f"| `{name}` | {f'`{key.default}`' if key.default else ''} | {key.help} |" for name, key in keys)
    return "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows]) + "\n"


def tables():
    top = [(name, key) for name, key in dotted(CONFIG.keys) if not name.startswith(("defaults.", "limits."))]
    own = [[entry for entry in source.keys.items() if entry[0] not in MAPPING] for source in SOURCES.values()]
    sources = map(table, [MAPPING.items(), *own])
    return [table(top), table(dotted(MODEL.keys)), *sources, table(CONFIG.keys["limits"].kind.keys.items())]


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "example")


def test_the_docs_list_every_key():
    assert re.findall(r"\| Key \| Default .*\n(?:\|.*\n)+", DOCS) == tables()


@pytest.mark.parametrize(
    ("name", "key"), [pytest.param(*entry, id=entry[0]) for entry in dotted(CONFIG.keys) if entry[1].default]
)
def test_stating_a_default_changes_nothing(load, name, key):
    text = key.default
    if name.endswith(("positive_label", "negative_label")):
        both = (f"{side}: {MODEL.keys[side].default}" for side in ("positive_label", "negative_label"))
        name, text = "defaults", f"{{{', '.join(both)}}}"
    for part in reversed(name.split(".")):
        text = f"{{{part}: {text}}}"
    assert load(text) == load("")
    jsonschema.Draft7Validator(json_schema()).validate(yaml.safe_load(text))


def test_the_schema_file_is_current():
    jsonschema.Draft7Validator.check_schema(json_schema())
    assert json.loads((ROOT / "config" / "schema.json").read_text()) == json_schema()


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_loads_and_fits_the_schema(name):
    assert "Every" in describe(load_config(EXAMPLES[name]))
    jsonschema.validate(yaml.safe_load(EXAMPLES[name].read_text()), json_schema())
    assert f"../config/{name}" in DOCS


def test_the_configs_in_the_docs_load(load):
    blocks = re.findall(r"```yaml\n(.*?)```", DOCS, re.DOTALL)
    assert blocks
    assert all(load(block) != load("") for block in blocks)


@pytest.mark.parametrize(
    "text",
    ["lisen: a:1", "models: {m: {labels: {release: soon}}}", "sources: [{type: file}]", "defaults: {max_fpr: 2}"],
)
def test_the_schema_refuses_what_the_loader_does(refusal, text):
    assert refusal(text)
    assert not jsonschema.Draft7Validator(json_schema()).is_valid(yaml.safe_load(text))
