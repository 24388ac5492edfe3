"""Cohorts, features, numeric segments and what a score means."""

import json

import jsonschema
import pytest
import yaml

from aucwatch.config.describe import describe
from aucwatch.config.document import Node
from aucwatch.config.keys import json_schema
from aucwatch.config.load import load_replay_config
from aucwatch.config.model import DAY, Bins, Feature, GiniThresholds, Labels, Scorecard

EVERYTHING = """
fields: {id: [customer, month], score: points, predicted: said, label_time: known, income: pay}
defaults:
  segments: [zip, {field: amount, bins: [100, 1000]}]
  features: {income: numeric, zip: category, app: null}
  ignored_score: -1
  alert_rate: 0.05
  scorecard: {points: 600, odds: 50, pdo: 20}
  gini_thresholds: {red: 0.2}
  labels: {wait: 12w, release: on_maturity, cohort: week, horizons: [30d, 1w], correct_for: 30d}
  drift: {early: true, expected: false, scores_baseline: own, psi: 0.2}
models:
  other: {labels: {release: on_label}, higher_score: positive}
"""


def test_every_key_arrives(load):
    jsonschema.validate(yaml.safe_load(EVERYTHING), json_schema())
    config = load(EVERYTHING)
    model, other = config.settings.every_model
    assert config.mapping.theirs("id") == ("customer", "month")
    assert (model.segments, model.bins) == (("zip", "amount"), (Bins("amount", (100, 1000)),))
    assert model.features == (Feature("income", "numeric"), Feature("zip", "category"), Feature("app"))
    assert (model.scorecard, model.higher_score, other.higher_score) == (Scorecard(600, 50, 20), "negative", "positive")
    assert (model.ignored_score, model.alert_rate, model.gini_thresholds) == ((-1,), 0.05, GiniThresholds(0.05, 0.2))
    assert [horizon.name for horizon in model.labels.all_horizons] == ["1w", "30d", "12w"]
    assert (model.labels.period, model.labels.correct_for) == ("week", 30 * DAY)
    assert (model.watches_early, other.watches_early) == (True, False)
    assert (model.drift.expected, model.drift.scores_baseline, model.drift.psi) == (False, "own", 0.2)
    assert len({model, other}) == 2
    text = describe(config)
    for words in ("'customer' and 'month'", "'100 to <1000'", "7 days, 30 days and 84 days"):
        assert words in text


@pytest.mark.parametrize(
    ("wait", "period", "horizons"),
    [
        (1, "hour", "1s"),
        (600, "hour", "1m 3m 5m 10m"),
        (7 * DAY, "hour", "1d 2d 3d 7d"),
        (20 * DAY, "day", "3d 5d 10d 20d"),
        (90 * DAY, "day", "10d 21d 45d 90d"),
        (365 * DAY, "week", "45d 90d 180d 365d"),
        (730 * DAY, "month", "90d 180d 365d 730d"),
    ],
)
def test_auto_cohorts_and_horizons(wait, period, horizons):
    labels = Labels(wait=wait, auto=())
    assert (labels.period, " ".join(horizon.name for horizon in labels.all_horizons)) == (period, horizons)


def test_what_is_stated_settles_the_keys_that_are_left_to_auto(load):
    labels = load("defaults: {labels: {horizons: [8d], missing: negative}}").settings.defaults.labels
    assert (labels.wait, labels.release, labels.auto) == (8 * DAY, "on_maturity", ("wait", "release"))


@pytest.mark.parametrize(
    ("model", "key", "words"),
    [
        ("labels: {horizons: [0s]}", "labels.horizons[0]", "above zero"),
        ("labels: {horizons: [-1d]}", "labels.horizons[0]", "not a duration"),
        ("labels: {horizons: [soon]}", "labels.horizons[0]", "not a duration"),
        ("labels: {wait: 7d, horizons: [8d]}", "labels.horizons", "past labels.wait"),
        ("labels: {horizons: [1d, 24h]}", "labels.horizons[1]", "repeats"),
        ("labels: {cohort: year}", "labels.cohort", "cannot be"),
        ("labels: {release: on_label}, drift: {early: true}", "drift.early", "on_maturity"),
        ("drift: {psi: 0}", "drift.psi", "above zero"),
        ("features: [a, A]", "features[1]", "repeats"),
        ("features: [label]", "features", "cannot be a feature"),
        ("features: {a: text}", "features.a", "cannot be"),
        (f"features: {json.dumps([f'f{n}' for n in range(65)])}", "features", "the most is 64"),
        ("segments: [{field: a, bins: [2, 1]}]", "segments[0].bins", "ascend"),
        ("segments: [{field: a}]", "segments[0]", "lacks the key bins"),
        ("segments: [a, {field: a, bins: 1}]", "segments[1]", "repeats"),
        ("ignored_score: none", "ignored_score", "not a number"),
        ("scorecard: {points: 600, odds: 50, pdo: -20}", "scorecard.pdo", "above zero"),
        ("scorecard: {points: 600, odds: 50, pdo: 20}, classes: [a, b]", "scorecard", "binary"),
        ("gini_thresholds: {amber: 0.2}", "gini_thresholds.amber", "above red"),
    ],
)
def test_a_mistake_names_its_key(refusal, model, key, words):
    message = refusal(f"defaults: {{{model}}}")
    assert f" defaults.{key}: " in message
    assert words in message


@pytest.mark.parametrize("fields", ["{score: y, label: Y}", "{score: [a, label]}"])
def test_the_label_cannot_be_its_own_score(refusal, fields):
    assert "from one field" in refusal(f"fields: {fields}")


def test_a_token_for_events_alone_needs_the_full_one(load, refusal):
    assert load("auth: {token_file: a, write_token_file: b}").write_token_file.name == "b"
    assert "needs token_file" in refusal("auth: {write_token_file: b}")


def test_kept_fields_are_segments_then_tags_then_the_group(load):
    model = load("defaults: {group: user, tags: [shop, country], segments: country, features: age}").settings.defaults
    assert model.kept_fields == ("country", "shop", "user")
    assert model.user_fields == ("country", "shop", "user", "age")


def test_the_timezone_reaches_every_mapping(load):
    config = load("timezone: Asia/Tokyo\nsources: [{type: file, path: a, fields: {score: p}}, {type: file, path: b}]")
    assert {each.timezone for each in (config.settings, config.mapping, *(s.mapping for s in config.sources))} == {
        "Asia/Tokyo"
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("timezone: paris", "did you mean Europe/Paris?"),
        ("timezone: Europe", "not a time zone"),
        ("timezone: /etc/localtime", "not a time zone"),
        ("hosts: ['example.com:9282']", "with no port"),
        ("defaults: {tags: [score]}", "'score' cannot be a tag"),
        ("defaults: {group: id}", "'id' cannot be the group"),
        ("defaults: {tags: [shop, Shop]}", "repeats 'shop'"),
    ],
)
def test_a_wrong_zone_host_or_tag_is_refused(refusal, text, message):
    assert message in refusal(text)


def test_flags_add_fields_to_every_model_and_replace_the_rest(load):
    def flag(*texts):
        return Node(None, 0, [Node(None, 0, text) for text in texts])

    flags = {"segments": flag("app", "AMOUNT", "app"), "windows": flag("1d", "24h"), "group": Node(None, 0, "user")}
    config = load(EVERYTHING, lambda path: load_replay_config(path, flags))
    for model in config.settings.every_model:
        assert (model.segments, model.bins) == (("app", "amount", "zip"), (Bins("amount", (100, 1000)),))
        assert ([window.seconds for window in model.windows], model.group) == ([DAY], "user")
