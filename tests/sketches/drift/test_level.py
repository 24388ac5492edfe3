import numpy as np
from msgspec.structs import replace

from aucsketch.drift.level import Level
from aucsketch.drift.reference import Reference
from aucsketch.pairs import Pairs
from aucsketch.windows import CountWindow, PairLog
from tests.support.drifting import simulate


def checked(pairs, sizes, reference):
    log, level, seen, changes = PairLog(), Level(), 0, []
    log.append(pairs)
    windows = {str(size): CountWindow(log, size, True) for size in sizes}
    while (seen := level.next_check(seen)) <= log.end:
        for window in windows.values():
            window.advance(seen, 0.0)
        changes += level.check(seen, windows, reference, 0.02)
    return changes


def test_it_fires_with_the_first_window_and_clears_with_the_last(rng):
    pairs = Pairs.concat([simulate(rng, 30_000, auc) for auc in (0.85, 0.7, 0.85)])
    short, long, both = (checked(pairs, sizes, Reference(0.85)) for sizes in ([2000], [20_000], [2000, 20_000]))
    assert 30_000 < short[0].event < long[0].event < 60_000 < short[-1].event < long[-1].event
    assert both == [short[0], replace(long[-1], size=max(short[-1].size, long[-1].size))]


def test_the_bound_on_a_windows_auc_changes_no_decision(rng, monkeypatch):
    pairs = Pairs.concat([simulate(rng, 25_000, auc) for auc in (0.85, 0.83, 0.79, 0.85, 0.8, 0.85)])
    with_bound = checked(pairs, [5000, 20_000], Reference(0.85))
    monkeypatch.setattr(CountWindow, "least_auc", 0.0)
    assert len(with_bound) >= 4
    assert checked(pairs, [5000, 20_000], Reference(0.85)) == with_bound


def test_a_doubtful_reference_or_window_keeps_it_quiet(rng):
    pairs = simulate(rng, 20_000, 0.79)
    assert checked(pairs, [20_000], Reference(0.85))
    assert not checked(pairs, [20_000], Reference(0.85, variance=0.03**2))
    assert not checked(pairs[:1000], [20_000], Reference(0.85))


def test_it_stays_firing_while_the_auc_is_undefined(rng):
    pairs = simulate(rng, 10_000, 0.6)
    pairs.label[5000:] = np.False_
    assert [change.kind for change in checked(pairs, [1000], Reference(0.95))] == ["fire"]
