from collections import Counter
from random import Random

import pytest

from corral.arena.battle import choose_pair


def test_a_newcomer_gets_most_battles_against_everyone_and_on_either_side():
    random, battles = Random(0), {"new": 0, "x": 900, "y": 900, "z": 900}
    pairs = Counter(choose_pair(battles, random) for _ in range(3000))
    assert all(a != b for a, b in pairs)
    for veteran in "xyz":
        assert [pairs["new", veteran], pairs[veteran, "new"]] == pytest.approx([500, 500], abs=70)
