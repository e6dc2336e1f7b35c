"""What a qualification finds."""

from datetime import datetime
from typing import Literal

from corral.basics.values import Value

Verdict = Literal["pass", "fail", "inconclusive"]
NOT_MEASURED: Literal["not measured"] = "not measured"


class Regression(Value):
    """An item on which the candidate did worse."""

    question: str
    candidate: str
    stable: str


class Measure(Value):
    """Changes are the candidate's score less the stable model's, so below 0 is worse."""

    name: str
    verdict: Verdict | Literal["not measured"] = NOT_MEASURED
    role: Literal["gate", "skill", "loss"] = "gate"
    """A gate must pass. A skill, which is a part of the tasks, must not fail. The loss counts only
    together with the tasks."""
    items: int = 0
    candidate: float | None = None
    stable: float | None = None
    """The share of items that each got right; or for the loss, bits per byte."""
    change: float | None = None
    """For the loss, as a share of the stable model's."""
    interval: tuple[float, float] | None = None
    """Of the change, at 95%."""
    margin: float | None = None
    """It passes if its interval rules out a drop of more than this."""
    smallest_drop: float | None = None
    """That so many items would show four times in five."""
    better: int = 0
    worse: int = 0
    note: str = ""
    regressions: tuple[Regression, ...] = ()
    """The first few."""


class Qualification(Value):
    candidate: str
    against: str
    at: datetime
    verdict: Verdict
    reason: str
    measures: tuple[Measure, ...]
