"""Two branches of a flow at once, where the failure of either ends both."""

import math
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import TypeVar

from corral.basics.clock import Deadline
from corral.basics.errors import SupersededError
from corral.basics.threads import Pool
from tasks.runtime.run import Run

STOP_SECONDS = 20

Led = TypeVar("Led")
Followed = TypeVar("Followed")


class _Interrupted(BaseException):
    """Unlike an error, it does not fail the attempt, which another process may take up."""


def side_by_side(
    run: Run, leader: Callable[[Run], Led], follower: Callable[[Run], Followed]
) -> tuple[Led, Followed]:
    """The follower needs the leader's work to finish its own, so its deadlines begin only then.

    A stage that fails ends its attempt, which is how the other branch hears of it.
    """
    led_at, is_interrupted = math.inf, False

    def stop_if_interrupted() -> None:
        if is_interrupted:
            raise _Interrupted

    held = run.deadline.guarded_by(stop_if_interrupted)
    held.held_until = lambda: led_at
    errors: list[BaseException] = []
    followed: SimpleQueue[Followed] = SimpleQueue()
    pool = Pool(1, errors)
    pool.submit(lambda: followed.put(follower(run.until(held))))
    try:
        led = leader(run)  # On this thread, which is the one that signals reach.
        led_at = time.monotonic()
        return led, pool.take(followed, Deadline(), "")
    except SupersededError as error:
        pool.close(STOP_SECONDS)
        raise errors[0] if errors else error  # noqa: B904  It keeps its own cause.
    except BaseException as error:
        is_interrupted = not isinstance(error, Exception)
        pool.close(STOP_SECONDS)
        raise
    finally:
        pool.close()
