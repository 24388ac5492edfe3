import numpy as np
import pandas as pd
from pytest import approx

from aucsketch.pairs import Pairs
from aucwatch.config.model import ReferenceSpec, WindowSpec
from tests.support.outside import shared_data


def replayed(rig, name, first, window):
    data = pd.read_csv(shared_data(f"{name}.csv.gz"))
    watched = rig(reference=ReferenceSpec(first_pairs=first), windows=(WindowSpec("w", pairs=window),))
    watched.send(Pairs(data.score.to_numpy(), data.label.to_numpy() == 1, np.full(len(data), np.nan)))
    return watched


def test_census_has_one_episode_on_each_signal(rig):
    census = replayed(rig, "census", 50_000, 5000)
    expected = {"sequential": [203_058, 213_220], "level": [206_000, 214_500], "scores": [202_900, 214_350]}
    for signal, events in expected.items():
        assert [event.event for event in census.events(signal)] == approx(events, abs=1000)
    assert census.events("sequential")[0].onset_event == 202_045


def test_weather_is_quiet(rig):
    weather = replayed(rig, "weather", 5000, 2000)
    assert weather.firing().keys() >= {"sequential", "level"}
    assert weather.events("sequential") == weather.events("level") == []


def test_elec2_is_seen_by_level_first(rig):
    elec2 = replayed(rig, "elec2", 5000, 2000)
    assert [event.event for event in elec2.events("sequential")] == approx([26_654, 35_871], abs=1000)
    changes = [event.event for event in elec2.events("level")]
    assert changes[0] == approx(11_800, abs=500)
    assert (np.searchsorted(changes, np.arange(18_000, 33_000)) % 2).mean() > 0.8
