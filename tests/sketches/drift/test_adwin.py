"""`AdwinCheck` uses a private class of River's. These fail if a release of River moves it or changes what it does."""

import subprocess
import sys

import numpy as np
import pytest
from river.drift import ADWIN

from aucsketch.drift import adwin


def shifting(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(np.repeat(rng.normal(0, 2, (6, 2)), 150, axis=0), 0.3)


def by_rivers_public_class(series):
    detectors, last, answers = [ADWIN(delta=0.002, clock=1) for _ in range(2)], -adwin.RECENT, []
    for block, row in enumerate(series.tolist()):
        for detector, value in zip(detectors, row, strict=True):
            detector.update(value)
            last = block if detector.drift_detected else last
        answers.append(block - last < adwin.RECENT)
    assert 0 < sum(answers) < len(answers)
    return answers


def by_the_check(series):
    check = adwin.AdwinCheck()
    return [check.saw_change(block, series[: block + 1]) for block in range(len(series))]


@pytest.fixture(autouse=True)
def chosen_afresh():
    adwin._adwin_class.cache_clear()
    yield
    adwin._adwin_class.cache_clear()


@pytest.mark.parametrize("seed", range(5))
def test_it_answers_as_rivers_public_class_does(seed, caplog):
    assert by_the_check(shifting(seed)) == by_rivers_public_class(shifting(seed))
    assert not caplog.records


def test_if_the_compiled_class_is_gone_it_warns_once_and_answers_the_same(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "river._river_rust.drift", None)
    assert by_the_check(shifting(0)) == by_rivers_public_class(shifting(0))
    assert ["River's compiled ADWIN has changed" in message for message in caplog.messages] == [True]


def test_it_loads_no_scipy_and_river_can_still_be_imported():
    script = """
import sys, numpy
from aucsketch.drift.adwin import AdwinCheck
assert AdwinCheck().saw_change(199, numpy.repeat([[0.0, 0.0], [1.0, 1.0]], [150, 50], axis=0))
assert "river" in sys.modules and "scipy" not in sys.modules
from river import drift
drift.ADWIN().update(1)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
