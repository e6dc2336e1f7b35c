"""Time as a dependency, so that tests of waiting do not wait."""

import copy
import math
import time
from collections.abc import Callable
from typing import Protocol, Self

from corral.basics.errors import DeadlineError


class Clock(Protocol):
    """What tells the time and sleeps. The `time` module is the real one."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Deadline:
    """How long some work may take.

    `guard` runs at each check and raises when the work is no longer wanted, which is how a
    teardown stops a deploy that another process is running.
    """

    def __init__(
        self,
        seconds: float = math.inf,
        *,
        remedy: str = "",
        clock: Clock = time,
        guard: Callable[[], None] = lambda: None,
    ) -> None:
        self.seconds = seconds
        self.clock = clock
        self._remedy = remedy
        self._guard = guard
        self._ends_at = clock.monotonic() + seconds

    @property
    def remaining_seconds(self) -> float:
        return max(0.0, self._ends_at - self.clock.monotonic())

    def within(self, seconds: float, remedy: str) -> "Deadline":
        """A new span of time, starting now, under the same guards."""
        return Deadline(seconds, remedy=remedy, clock=self.clock, guard=self._guard)

    def guarded_by(self, guard: Callable[[], None], every_seconds: float = 0) -> Self:
        """The same span with one more guard, which rests for `every_seconds` once it has passed."""
        due_at = -math.inf

        def both_guards() -> None:
            nonlocal due_at
            self._guard()
            if self.clock.monotonic() >= due_at:
                guard()
                due_at = self.clock.monotonic() + every_seconds

        deadline = copy.copy(self)
        deadline._guard = both_guards
        return deadline

    def check(self, waiting_for: str) -> None:
        self._guard()
        if self.remaining_seconds == 0:
            raise DeadlineError(
                f"Gave up after {self.seconds:g} s of waiting for {waiting_for}.", self._remedy
            )

    def sleep(self, seconds: float, waiting_for: str) -> None:
        self.clock.sleep(min(seconds, self.remaining_seconds))
        self.check(waiting_for)
