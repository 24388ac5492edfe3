import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from aucwatch.config.load import load_config
from aucwatch.errors import ConfigError
from tests.support.outside import ROOT


@pytest.mark.parametrize(
    ("text", "place", "fix"),
    [
        ("defaults:\n  window: [10]", "2: defaults.window:", "did you mean windows?"),
        ("Listen: a:1", "1: Listen:", "did you mean listen?"),
        ("colour: red", "1: colour:", "use one of listen, state_dir"),
        ("windows: [10]", "1: windows:", "nest it as defaults: windows"),
        ("models:\n  m:\n    wait: 1d", "3: models.m.wait:", "nest it as labels: wait"),
        ("defaults:\n  labels.wait: 1d", "2: defaults.labels.wait:", "nest it as labels: wait"),
        ("listen: a:1\n\nlisten: a:2", "3: listen:", "already set on line 1"),
        ("defaults:\n\twindows: [10]", "2:", "indent with spaces"),
        ("defaults:\n  windows: [10\nlisten: a:1", "3:", "starts on line 2"),
        ("fields:\n  id:\u00a0a\n  score: b", "2:", "no-break space"),
        ("time_format: %d/%m", "1:", "in quotes"),
        ("time_format: '%d/%Q'", "1: time_format:", "strptime"),
        ("time_format: DD/MM/YYYY", "1: time_format:", "strptime"),
        ("time_format: '%d/%M/%Y'", "1: time_format:", "as 2026-01-17 00:46:00"),
        ("time_format: '%H:%M'", "1: time_format:", "as 1900-01-01 15:46:00"),
        ("time_format: '%Y-%m-%d %I:%M'", "1: time_format:", "as 2026-03-17 03:46:00"),
        ("fields: {score: a, label: a}", "1: fields:", "give each its own"),
        ("sources: [{type: file, path: a, set: {label: fraud}}]", "1: sources[0].set:", "no model's"),
        ("sources: [{type: file, path: a.csv}, {type: file, path: '*.csv'}]", "1: sources[1].path:", "twice"),
        ("sources:\n- type: file\n  path: *.csv", "3:", "in quotes"),
        ("listen: a:1\n---\nlisten: a:2", "3:", "second YAML document"),
        ("listen: !!python/name:os.getcwd ''", "1: listen:", "tags are not read"),
        ("listen: {{ address }}", "1: listen:", "placeholder"),
        (b"\nstate_dir: caf\xe9\n", "2:", "UTF-8"),
        ("- listen", "1:", "'key: value'"),
        ("defaults: {max_fpr:0.2}", "1: defaults:", "space after the colon"),
        ("listen:", "1: listen:", "has no value"),
        ("listen: 9282", "1: listen:", "127.0.0.1:9282"),
        ("defaults: {windows: []}", "1: defaults.windows:", "at least 1"),
        ("defaults: {windows: [10,000]}", "1: defaults.windows[1]:", "no comma"),
        ("defaults:\n  windows:\n  - 24h\n  - 1d", "4: defaults.windows[1]:", "'1d' repeats '24h'"),
        ("defaults: {windows: [10, all]}", "1: defaults.windows[1]:", "only replay"),
        ("defaults: {max_fpr: 10}", "1: defaults.max_fpr:", "at most 1"),
        ("defaults:\n  threshold: 0,5", "2: defaults.threshold:", "decimal point"),
        ("defaults: {threshold: .nan}", "1: defaults.threshold:", "not a number"),
        ("defaults: {weighted: maybe}", "1: defaults.weighted:", "true or false"),
        ("defaults: {labels: {wait: 7}}", "1: defaults.labels.wait:", "a unit"),
        ("defaults: {labels: {wait: 0s}}", "1: defaults.labels.wait:", "above zero"),
        ("defaults: {labels: {release: on-label}}", "1: defaults.labels.release:", "did you mean on_label?"),
        (
            "defaults: {labels: {missing: negative, release: on_label}}",
            "1: defaults.labels.missing:",
            "needs release: on_maturity",
        ),
        (
            "defaults: {labels: {missing: negative, release: on_maturity}}\nmodels: {m: {labels: {release: on_label}}}",
            "2: models.m.labels.release:",
            "needs release: on_maturity",
        ),
        ("defaults: {positive_label: bad}", "1: defaults.positive_label:", "needs negative_label"),
        ("defaults: {positive_label: 1, negative_label: 1.0}", "1: defaults.negative_label:", "in both"),
        ("defaults: {ignored_label: NO}", "1: defaults.ignored_label:", "negative_label and ignored_label"),
        ("defaults: {classes: [a, b], ignored_label: A}", "1: defaults.ignored_label:", "classes and ignored_label"),
        ("defaults: {classes: [a]}", "1: defaults.classes:", "at least 2"),
        ("defaults: {classes: [a, A]}", "1: defaults.classes[1]:", "repeats"),
        ("defaults: {classes: [a, b], positive_label: a, negative_label: b}", "1: defaults.positive_label:", "binary"),
        ("defaults: {threshold: 1}\nmodels: {m: {classes: [a, b]}}", "2: models.m.classes:", "threshold: null"),
        ("defaults: {classes: [a, b], higher_score: negative}", "1: defaults.higher_score:", "binary"),
        ("defaults: {classes: [a, b], segments: [class]}", "1: defaults.segments:", "another name"),
        ("defaults: {segments: [version]}", "1: defaults.segments:", "own fields"),
        ("defaults:\n  segments: country, app", "2: defaults.segments:", "[country, app]"),
        ("defaults: {reference: {first: 100, auc: 0.8}}", "1: defaults.reference:", "just one"),
        ("defaults: {reference: 0.8}", "1: defaults.reference:", "{auc: 0.85}"),
        ("defaults: {drift: {dependence: 0.5}}", "1: defaults.drift.dependence:", "from 1 up"),
        ("fields: {socre: p}", "1: fields.socre:", "did you mean score?"),
        ("fields: {y_pred: score}", "1: fields.y_pred:", "score: 'y_pred'"),
        ("gauges: [auc, ginni]", "1: gauges[1]:", "did you mean gini?"),
        ("limits: {ids: 0}", "1: limits.ids:", "above zero"),
        ("sources: [{path: a}]", "1: sources[0]:", "type: file"),
        ("sources: [{type: file}]", "1: sources[0]:", "lacks the key path"),
        ("sources: [{type: file, path: a, topics: b}]", "1: sources[0].topics:", "unknown key"),
        ("sources:\n- {type: file, path: a}\n- {type: file, path: ./a}", "3: sources[1].path:", "twice"),
        ('"a\\nb": 1', "1: 'a\\nb':", "unknown key"),
    ],
)
def test_a_refusal_gives_line_key_and_fix(refusal, text, place, fix):
    message = refusal(text)
    assert message.startswith(place)
    assert fix in message


def test_a_missing_file(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.yaml: cannot read the config: No such file"):
        load_config(tmp_path / "absent.yaml")


@pytest.mark.parametrize("level", ["[{}]", "{{<<: [{}]}}"])
def test_an_alias_bomb(refusal, level):
    lines = [f"a{n}: &a{n} " + level.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 30)]
    assert "with aliases written out" in refusal("\n".join(["a0: &a0 {x: y}", *lines]))


def test_an_alias_inside_its_own_anchor(refusal):
    assert "no anchor above it" in refusal("defaults: &a {labels: *a}")


def test_deep_nesting_and_a_huge_file(refusal):
    assert "nested more than" in refusal("defaults: " + "[" * 50 + "]" * 50)
    assert refusal("defaults: " + "[" * 100_000).startswith("1: ")
    assert "at most 4 MiB" in refusal("#" * 5_000_000)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(sorted((ROOT / "config").glob("*.yaml"))), st.data())
def test_a_damaged_example_loads_or_is_refused(load, example, data):
    text = example.read_text()
    start = data.draw(st.integers(0, len(text)))
    end = start + data.draw(st.integers(0, 12))
    with contextlib.suppress(ConfigError):
        assert load(text[:start] + data.draw(st.text("[]{}:,&*!~-?<'\" \n\t0a", max_size=4)) + text[end:]).listen
