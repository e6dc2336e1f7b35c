import math

import pytest

from corral.basics.clock import Deadline
from corral.basics.errors import DeadlineError
from tests.standins.clock import VirtualClock


def test_a_held_deadline_has_all_of_its_time_from_the_moment_of_its_release():
    clock, released_at = VirtualClock(), math.inf
    whole = Deadline(clock=clock)
    whole.held_until = lambda: released_at
    deadline = whole.within(60, "").guarded_by(lambda: None)
    clock.sleep(1000)
    assert deadline.remaining_seconds == 60

    released_at = clock.now
    deadline.sleep(59, "it")
    with pytest.raises(DeadlineError, match="after 60 s"):
        deadline.sleep(1, "it")
