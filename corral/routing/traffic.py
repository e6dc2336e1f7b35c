"""What the gateways have seen, summed in the registry. It holds counts, and no text."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

import sqlalchemy as sa
from pydantic import TypeAdapter

from corral.registry.registry import Registry
from corral.registry.routes import Route
from corral.registry.schema import now, routes, submissions

Outcome = Literal["sound", "defect", "error", "abandoned"]
"""A `defect` is an empty or degenerate reply. A request is `abandoned` by its client."""

_BUCKET_RATIO = 1.1


@dataclass
class Traffic:
    """One model's requests in one step of a canary."""

    begun: int = 0
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    latencies: Counter[int] = field(default_factory=Counter)
    """By bucket. It has the abandoned too, or a model would look quick for being given up on."""

    def note(self, outcome: Outcome, seconds: float) -> None:
        self.outcomes[outcome] += 1
        if outcome != "error":
            self.latencies[_bucket(seconds)] += 1

    def __add__(self, other: "Traffic") -> "Traffic":
        outcomes, latencies = self.outcomes + other.outcomes, self.latencies + other.latencies
        return Traffic(self.begun + other.begun, outcomes, latencies)

    @property
    def unfinished(self) -> int:
        return self.begun - self.outcomes.total()

    def percentile_seconds(self, rank: float) -> float:
        """Rounded up, by at most a tenth. 0 if nothing was timed."""
        below = 0
        for bucket, count in sorted(self.latencies.items()):
            below += count
            if below >= rank / 100 * self.latencies.total():
                return _BUCKET_RATIO**bucket
        return 0

    def slower_than(self, seconds: float) -> int:
        return sum(n for bucket, n in self.latencies.items() if _BUCKET_RATIO**bucket > seconds)


ByModel = dict[str, Traffic]
_STORED = TypeAdapter(ByModel)


def report(registry: Registry, used: Collection[str], by_step: Mapping[str, ByModel]) -> None:
    """Note that the attempts in `used` have had requests, and add to the steps still running."""
    with registry.database.writing() as connection:
        in_use = submissions.update().where(submissions.c.attempt.in_(used))
        connection.execute(in_use.values(last_used_at=now()))
        for step, seen in by_step.items():
            sums = _read(connection, step)
            for model, traffic in seen.items():
                sums[model] += traffic
            stored = _STORED.dump_python(sums, mode="json")
            connection.execute(routes.update().filter_by(canary_step=step).values(traffic=stored))


def traffic_of(registry: Registry, route: Route) -> tuple[Traffic, Traffic]:
    """The canary's and the stable model's, in the step that `route` is at."""
    assert route.canary_step and route.canary and route.stable
    with registry.database.reading() as connection:
        sums = _read(connection, route.canary_step)
    return sums[route.canary], sums[route.stable]


def _read(connection: sa.Connection, step: str) -> defaultdict[str, Traffic]:
    stored = connection.scalar(sa.select(routes.c.traffic).filter_by(canary_step=step))
    return defaultdict(Traffic, _STORED.validate_python(stored or {}))


def _bucket(seconds: float) -> int:
    return math.ceil(math.log(max(seconds, 0.001), _BUCKET_RATIO))
