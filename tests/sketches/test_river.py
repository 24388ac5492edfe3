import copy
import doctest
import math
import pickle

import pytest
from river import anomaly, datasets, evaluate, linear_model, metrics, preprocessing, utils
from sklearn.metrics import roc_auc_score

from aucsketch.river import RollingROCAUC
from tests.support.outside import ROOT

pytest_plugins = ["tests.sketches.core.either_core"]


def fed(metric, *pairs):
    for label, score in pairs:
        metric.update(label, score)
    return metric


def classifier():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def test_progressive_validation_gives_scikit_learns_figure(either_core):
    model, labels, scores = classifier(), [], []
    for features, label in datasets.Phishing():
        labels.append(label)
        scores.append(model.predict_proba_one(features)[True])
        model.learn_one(features, label)
    expected = pytest.approx(roc_auc_score(labels[-300:], scores[-300:]), abs=1e-14)

    assert evaluate.progressive_val_score(datasets.Phishing(), classifier(), RollingROCAUC(300)).get() == expected
    several = evaluate.progressive_val_score(datasets.Phishing(), classifier(), metrics.F1() + RollingROCAUC(300))
    assert several[1].get() == expected


def test_it_works_with_classifiers_and_anomaly_detectors():
    models = [classifier(), anomaly.HalfSpaceTrees(), linear_model.LinearRegression()]
    assert [RollingROCAUC().works_with(model) for model in models] == [True, True, False]


def test_the_examples_of_the_manual():
    outcome = doctest.testfile(str(ROOT / "docs/reference/python.md"), module_relative=False)
    assert outcome.attempted and not outcome.failed


def test_it_is_nan_until_both_classes_are_held():
    metric = fed(RollingROCAUC(), (True, 0.5))
    assert math.isnan(metric.get())
    assert repr(metric) == "RollingROCAUC: nan%"


@pytest.mark.parametrize(("positive", "negative"), [("fraud", "legit"), (False, True), (2, 1)])
def test_pos_val_picks_the_label_and_its_probability(positive, negative):
    pairs = (positive, {positive: 0.8, negative: 0.2}), (negative, {negative: 1.0})
    assert fed(RollingROCAUC(pos_val=positive), *pairs).get() == 1


def test_revert_takes_out_a_held_pair_and_ignores_others():
    metric = fed(RollingROCAUC(3), (True, 0.0), (True, 0.9), (False, 0.5), (True, 0.1))
    metric.revert(True, 0.0)
    assert metric.get() == 0.5
    metric.revert(True, 0.1)
    assert metric.get() == 1
    assert fed(metric, (True, 0.2)).get() == 0.5
    assert fed(metric, (True, 0.3)).get() == 0


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_rivers_rolling_wrapper_can_drive_it():
    # Newer versions of River prefer the class, but the oldest that is supported takes only an instance.
    rolling = utils.Rolling(RollingROCAUC(), window_size=2)
    assert fed(rolling, (True, 0.1), (False, 0.5), (True, 0.9)).get() == 1


def test_copies_keep_the_window_and_clones_start_empty():
    metric = fed(RollingROCAUC(2), (True, 0.9), (False, 0.5))
    for other in (copy.deepcopy(metric), pickle.loads(pickle.dumps(metric))):
        assert other.get() == 1
        assert fed(other, (True, 0.1)).get() == 0
    assert metric.get() == 1
    assert math.isnan(metric.clone().get())
    assert metric.clone().window_size == 2


def test_a_weight_is_refused_rather_than_ignored():
    with pytest.raises(ValueError, match="no weights"):
        RollingROCAUC().update(True, 0.5, w=2)
