"""What the checks report. The registry stores these, so a new field needs a default."""

from corral.values import Value


class StressReport(Value):
    requests: int
    failures: int
    latencies_seconds: tuple[float, ...]
    percentiles: dict[str, float]
    mean: float | None
    violations: tuple[str, ...] = ()
    """The gates that it failed; none if it passed."""


class FamilyFriendlyReport(Value):
    score: float | None
    standard_error: float | None
    samples: int
    judge: str
