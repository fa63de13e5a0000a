"""Tiled patterns."""

import numpy as np
import pytest

from preflight.backends.base import pattern
from preflight.backends.base.pattern import TILE_WORDS, Tiled


def words(of, count, first):
    return np.concatenate([part.copy() for _, part in of.words(count, first)])


@pytest.mark.parametrize(
    "plain", [pattern.OWN_ADDRESS, pattern.OWN_ADDRESS.inverse(), pattern.walking_bit(5)]
)
def test_regular_patterns_are_the_same_in_tiles(plain):
    place = (2 * TILE_WORDS, 2**33 - 100)  # past 64 GiB, and across the ends of tiles
    assert np.array_equal(words(Tiled(*plain), *place), words(plain, *place))


def test_random_tiles_repeat_no_word():
    found = words(Tiled(*pattern.random(7)), 4 * TILE_WORDS, 0)
    assert np.unique(found).size == found.size
