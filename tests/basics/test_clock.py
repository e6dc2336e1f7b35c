from corral.basics.clock import Deadline
from tests.standins.clock import VirtualClock


def test_a_guard_rests_between_its_looks_also_under_a_new_span():
    clock, looks = VirtualClock(), []
    began_at = clock.now
    guarded = Deadline(clock=clock).guarded_by(lambda: looks.append(clock.now - began_at), 2)
    deadline = guarded.within(60, "")
    for _ in range(6):
        deadline.sleep(1, "it")
    assert (looks, deadline.remaining_seconds) == ([1, 3, 5], 54)
