import numpy as np

from aucwatch.history.index import Index, keys_of


def test_the_hash_of_an_id_never_changes():
    """XXH3's published value for the empty input, and a value of ours."""
    assert keys_of(["", "tx-1"]).tolist() == [0x2D06800538D394C2, 0xA97EDFA2EB37E4CC]


def test_the_index_agrees_with_a_dict_as_it_grows_and_shrinks():
    rng, index, plain = np.random.default_rng(1), Index(), {}
    halves = np.array([0, 2**32 - 1, *rng.integers(0, 2**32, 300)], np.uint64)
    for step in range(60):
        keys = rng.choice(halves, rng.integers(1, 200)) << np.uint64(32)
        addresses = step * 1000 + np.arange(len(keys))
        index.add(keys, addresses)
        plain |= zip(addresses.tolist(), keys.tolist(), strict=True)
        if step % 13 == 12:
            index.keep(lambda addresses: addresses % 3 != 0)
            plain = {address: key for address, key in plain.items() if address % 3}
        wanted = np.append(rng.choice(halves, 20), halves[:2]) << np.uint64(32)
        pairs = [
            (a, place) for place, sought in enumerate(wanted.tolist()) for a, key in plain.items() if key == sought
        ]
        places, found = index.find(wanted + np.uint64(5))
        assert list(zip(found.tolist(), places.tolist(), strict=True)) == sorted(pairs)
    assert len(index) == len(plain)
