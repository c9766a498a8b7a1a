import numpy as np
import pytest

from babelens.store import codec
from babelens.store.rounding import Rounding
from babelens.vectors import unit

CHANCE = np.random.default_rng(0)
VECTORS = unit(CHANCE.normal(size=(500, 100)))
QUERIES = unit(CHANCE.normal(size=(600, 100)) / (np.arange(100) + 2))


def test_errors_move_away_from_queries_like_the_known_ones():
    shaped, plain = (
        codec.decode(e(VECTORS)) - VECTORS for e in (Rounding(QUERIES[:500]).encode, codec.encode)
    )
    assert np.std(QUERIES[500:] @ shaped.T) < 0.7 * np.std(QUERIES[500:] @ plain.T)
    assert np.linalg.norm(shaped, axis=1).max() < 0.02


def test_without_queries_it_is_plain_rounding():
    shaped, plain = Rounding(QUERIES[:0]).encode(VECTORS), codec.encode(VECTORS)
    assert np.mean(shaped["codes"] == plain["codes"]) > 0.9999
    assert shaped["scale"] == pytest.approx(plain["scale"], rel=1e-3)


def test_a_stored_vector_keeps_its_codes_however_it_is_stored_again():
    encoders = [Rounding(QUERIES).encode, codec.encode]
    for stored in (encode(VECTORS) for encode in encoders):
        assert all(np.array_equal(encode(codec.decode(stored)), stored) for encode in encoders)
