"""msgspec and bisect are the oracles of the compiled loops and of their twins."""

import math
import random
from bisect import bisect_left
from contextlib import suppress

import numpy as np
import pytest

from aucwatch.history import cells
from aucwatch.history.entries import Label, MatchedLabel, Prediction, Standing
from aucwatch.history.loops import _Plain


@pytest.fixture(params=["compiled", "plain"], autouse=True)
def loops(request, monkeypatch):
    chosen = _Plain if request.param == "plain" else pytest.importorskip("aucwatch.history._loops")
    monkeypatch.setattr(cells, "plain_predictions", chosen.plain_predictions)
    return chosen


def some_entry(rng, lengths=(1, 15, 16, 31, 32, 255, 256, 70_000)):
    first = rng.choice("aé\0😀") * rng.choice(lengths), rng.choice([rng.random(), math.inf]), rng.uniform(-9, 9)
    whole, many = rng.choice([1, 127, 128, 256, 2**16, 2**32]), rng.choice(lengths)
    rest = {
        "weight": 2.5,
        "segments": dict.fromkeys(map(str, range(min(many, 300)))),
        "features": bytes(many),
        "outcome": 0,
        "label": Standing(-rng.choice([1, 100, 1000, 10**6, 10**12]), 1.0, corrected=True),
    }
    return rng.choice(
        [
            Prediction(*first, whole, rng.gauss(0, 1)),
            Prediction(*first, whole, 0.5, **dict([rng.choice(list(rest.items()))])),
            Prediction(*first, whole, rng.choice([None, [0.5] * many])),
            Label(*first, 1, False, "model", None, "1", served=[whole]),
            MatchedLabel(*first, whole, -1),
        ]
    )


def test_any_cell_of_any_page_is_picked_in_any_order(loops):
    rng = random.Random(1)
    pages = [[some_entry(rng) for _ in range(rng.randint(1, 8))] for _ in range(40)]
    places = [(number, rng.randrange(len(page))) for number, page in enumerate(pages) for _ in range(6)]
    stored = list(map(cells.encode, pages))
    picked = loops.pick([stored[number] for number, _ in places], np.array([row for _, row in places]))
    assert list(map(cells.decode, picked)) == [pages[number][row] for number, row in places]


def test_heads_lose_nothing_of_a_prediction():
    rng = random.Random(2)
    entries = [some_entry(rng) for _ in range(300)]
    heads = cells.Heads.read(list(map(cells.encode, entries)))
    columns = [getattr(heads, name).tolist() for name in ("id", "time", "arrival", "version", "score")]
    assert columns[:3] == [[getattr(entry, name) for entry in entries] for name in ("id", "time", "arrival")]
    assert [whole or Prediction(*row) for whole, *row in zip(heads.whole, *columns, strict=True)] == entries


def test_columns_make_the_cells_of_their_structs():
    columns = [["a", "b"], [1.0, 2.0], [3.0, 4.0], [1, 300], [0.5, [0.1, 0.9]]]
    assert list(map(cells.decode, cells.cells_of(Prediction, columns))) == list(map(Prediction, *columns))


def test_a_page_that_is_cut_short_is_refused(loops):
    rng = random.Random(3)
    for _ in range(30):
        page = cells.encode([some_entry(rng, (1, 20)) for _ in range(2)])
        for length in range(len(page)):
            with pytest.raises(ValueError, match=r"short|lacks|truncated"):
                loops.pick([page[:length]], np.array([1]))
            with suppress(ValueError):  # For the address sanitizer.
                loops.plain_predictions([page[1:length]])


@pytest.mark.parametrize("length", [0, 1, 2, 3, 64, 1001])
def test_a_search_finds_the_first_place_that_is_not_lower(loops, length):
    rng = np.random.default_rng(length)
    run, sought = (rng.integers(0, 256, count, np.uint64) << np.uint64(56) for count in (length, 600))
    run.sort()
    assert loops.search(run, sought).tolist() == [bisect_left(run.tolist(), each) for each in sought.tolist()]
