from pathlib import Path

import pytest

from aucwatch.config.describe import describe
from aucwatch.config.load import load_config, load_replay_config
from aucwatch.config.model import DAY, Config, Drift, FieldMapping, FileSource, Labels, ReferenceSpec, Settings


def test_no_file_gives_the_defaults():
    assert load_config(None) == Config()


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n", "{}", "defaults:\nmodels:\nsources:\nlimits:\nauth:\n"])
def test_an_empty_config_gives_the_defaults(load, tmp_path, text):
    assert load(text) == Config(state_dir=tmp_path / "aucwatch-data", path=tmp_path / "aucwatch.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_editors_save_them(load, encoding, newline):
    text = "defaults:\n  segments:\n    - région\n".replace("\n", newline)
    assert load(text.encode(encoding)).settings.defaults.segments == ("région",)


@pytest.mark.parametrize("text", ["no", "NO", "on", "off", "1.10", "007", "12:30", "1e3", "2026-03-02", "0x1F"])
def test_yaml_never_retypes_a_text(load, text):
    config = load(
        f"models:\n  {text}:\n    champion: {text}\n    segments: [{text}]\n    classes: [{text}, other]\n"
        f"sources: [{{type: file, path: a, set: {{version: {text}}}}}]"
    )
    model = config.settings.models[text]
    assert (model.champion, model.segments, model.classes) == (text, (text,), (text, "other"))
    assert config.sources[0].mapping.fill == {"version": text}


def test_labels_take_the_form_that_events_are_compared_in(load):
    model = load("defaults: {positive_label: [NO, 2.0, ' Bad '], negative_label: on}").settings.defaults
    assert (model.positive_label, model.negative_label) == (("no", "2", "bad"), ("on",))


def test_a_model_inherits_key_by_key(load):
    settings = load("""
defaults:
  segments: [country]
  threshold: 0.5
  reference: {first: 7d}
  labels: {wait: 30d, release: on_maturity}
  drift: {min_drop: 0.05, false_alarm_every: 1e6, dependence: 2}
models:
  same:
  own:
    segments: []
    threshold: null
    reference: {auc: 0.8}
    labels: {missing: negative}
    drift: {false_alarm_every: 30d, dependence: auto, enabled: off}
""").settings
    assert settings.models["same"] == settings.defaults
    assert settings.defaults.drift == Drift(min_drop=0.05, false_alarm_pairs=10**6, dependence=2)
    assert settings.defaults.reference == ReferenceSpec(first_seconds=7 * DAY)
    own = settings.models["own"]
    assert (own.segments, own.threshold, own.reference) == ((), None, ReferenceSpec(auc=0.8))
    assert own.labels == Labels(wait=30 * DAY, release="on_maturity", missing="negative", auto=())
    assert own.drift == Drift(min_drop=0.05, false_alarm_seconds=30 * DAY, enabled=False)


def test_grace_is_cut_to_each_models_own_wait(load):
    settings = load("defaults: {labels: {wait: 1m}}\nmodels: {slow: {labels: {wait: 1d}}}").settings
    assert [model.labels.grace for model in settings.every_model] == [60, 600]


def test_a_multiclass_model_sheds_the_shared_binary_spellings(load):
    config = load("defaults: {positive_label: bad, negative_label: good}\nmodels: {m: {classes: [Good, Bad, Ugly]}}")
    assert config.settings.models["m"].classes == ("Good", "Bad", "Ugly")


def test_anchors_and_merges(load):
    models = load("models:\n  a: &a {weighted: true, max_fpr: 0.2}\n  b: {max_fpr: 0.3, <<: *a}").settings.models
    assert (models["b"].weighted, models["b"].max_fpr) == (True, 0.3)


def test_a_source_inherits_how_to_read_unless_it_says(load, tmp_path):
    config = load("""
fields: {score: p}
time_format: "%d/%m/%Y"
sources:
  - {type: file, path: a.csv, set: {label: 1}}
  - {type: file, path: /logs/**/*.jsonl, fields: {label: y}, time_format: null}
""")
    assert config.sources == (
        FileSource(str(tmp_path / "a.csv"), "a.csv", FieldMapping({"score": "p"}, "%d/%m/%Y", {"label": "1"})),
        FileSource("/logs/**/*.jsonl", "/logs/**/*.jsonl", FieldMapping({"label": "y"})),
    )


@pytest.mark.parametrize("spelled", ["excel", "%s", "%Y%m%d", "%d %b %Y %I:%M %p %z"])
def test_time_formats(load, spelled):
    assert load(f"time_format: '{spelled}'").mapping.time_format == spelled


def test_paths_start_at_the_configs_folder(tmp_path, monkeypatch):
    folder = tmp_path / "team [a]"
    folder.mkdir()
    (folder / "c.yaml").write_text(
        "state_dir: s\nauth: {token_file: t}\ndefaults: {reference: {file: r}}\nsources: [{type: file, path: '*.csv'}]"
    )
    monkeypatch.chdir(tmp_path)
    config = load_config(Path("team [a]/c.yaml"))
    assert (config.state_dir, config.token_file) == (folder / "s", folder / "t")
    assert config.settings.defaults.reference.file == str(folder / "r")
    assert config.sources[0].path == f"{tmp_path}/team [[]a]/*.csv"


def test_replay_adds_the_window_all_unless_windows_are_stated(load):
    def names(settings):
        return [[window.name for window in model.windows] for model in settings.every_model]

    usual = [*names(Settings())[0], "all"]
    assert names(load_replay_config(None).settings) == [usual]
    settings = load("models: {a: {}, b: {windows: 50}, c: {windows: [all]}}", load_replay_config).settings
    assert names(settings) == [usual, usual, ["50"], ["all"]]
    assert names(load("defaults: {windows: [50]}\nmodels: {a: }", load_replay_config).settings) == [["50"], ["50"]]


def test_a_description_spells_out_units(load):
    words = describe(load("defaults: {windows: [1e4, 36h], labels: {wait: 12m}}\nlimits: {body_bytes: 2097152}"))
    assert "the last 10,000 pairs and the last 36 hours" in words
    assert "wait 12 minutes for each other" in words
    assert "2 MiB in a request" in words
