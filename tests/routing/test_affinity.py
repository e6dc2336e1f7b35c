import math

from hypothesis import given
from hypothesis import strategies as st

from corral.routing.affinity import choose_replica

loads = st.dictionaries(st.sampled_from("abcdef"), st.integers(0, 50), min_size=1)


@given(st.text(), loads, st.integers(1, 8))
def test_no_replica_is_taken_past_its_bound(conversation, loads, easy_load):
    bound = math.ceil(1.25 * (sum(loads.values()) + 1) / len(loads))
    assert loads[choose_replica(conversation, loads, easy_load)] < max(bound, easy_load)


def test_conversations_spread_evenly_and_a_lost_replica_moves_only_its_own():
    before = [choose_replica(str(n), dict.fromkeys("abcd", 0), 8) for n in range(2000)]
    after = [choose_replica(str(n), dict.fromkeys("abc", 3), 8) for n in range(2000)]
    assert all(440 < before.count(name) < 560 for name in "abcd")
    assert all(old in (new, "d") for old, new in zip(before, after, strict=True))
