"""What the gateways have seen, summed in the registry. It holds counts, and no text."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import TypeAdapter

from corral.basics.latency_buckets import bucket_of, percentile_of, top_of
from corral.registry.registry import Registry
from corral.registry.routes import Route
from corral.registry.schema import now, routes, submissions

Outcome = Literal["sound", "cut_off", "defect", "error", "abandoned"]
"""A reply that is `cut_off` is sound, but ran to its limit. A `defect` is an empty or degenerate
one. A request is `abandoned` by its client."""

MAX_USERS = 10_000
"""A step follows its first users. Later ones count only in the totals."""


@dataclass
class Requests:
    begun: int = 0
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    latencies: Counter[int] = field(default_factory=Counter)
    """By bucket. It has the abandoned too, or a model would look quick for being given up on."""

    def add(self, other: "Requests") -> None:
        self.begun += other.begun
        self.outcomes.update(other.outcomes)
        self.latencies.update(other.latencies)

    @property
    def sound(self) -> int:
        return self.outcomes["sound"] + self.outcomes["cut_off"]

    @property
    def unfinished(self) -> int:
        return self.begun - self.outcomes.total()

    def slower_than(self, seconds: float) -> int:
        return sum(n for bucket, n in self.latencies.items() if top_of(bucket) > seconds)


@dataclass
class Traffic(Requests):
    """One model's requests in one step of a canary."""

    by_user: dict[str, Requests] = field(default_factory=dict)

    def begin(self, user: str, requests: int = 1) -> None:
        for each in self, self.by_user.setdefault(user, Requests()):
            each.begun += requests

    def end(self, user: str, outcome: Outcome, seconds: float) -> None:
        for each in self, self.by_user.setdefault(user, Requests()):
            each.outcomes[outcome] += 1
            if outcome != "error":
                each.latencies[bucket_of(seconds)] += 1

    @property
    def users(self) -> list[Requests]:
        return [each for each in self.by_user.values() if each.begun > 0]

    def percentile_seconds(self, rank: float) -> float:
        """With each user weighing the same. Rounded up, by at most a tenth. 0 if none was timed."""
        weights: defaultdict[int, float] = defaultdict(float)
        for user in self.users:
            for bucket, count in user.latencies.items():
                weights[bucket] += count / user.begun
        return percentile_of(weights, rank) or 0


ByModel = dict[str, Traffic]
_STORED = TypeAdapter(Traffic)


def user_key(step: str, speaker: str) -> str:
    """What the registry knows a user by, for one step."""
    named = f"{step} {speaker}".encode(errors="replace")
    return hashlib.blake2b(named, digest_size=6).hexdigest()


def report(registry: Registry, used: Collection[str], by_step: Mapping[str, ByModel]) -> None:
    """Note that the attempts in `used` have had requests, and add to the steps still running."""
    with registry.database.writing() as connection:
        in_use = submissions.update().where(submissions.c.attempt.in_(used))
        connection.execute(in_use.values(last_used_at=now()))
        for step, seen in by_step.items():
            stored = _read(connection, step)
            has_room = sum(len(each.get("by_user", ())) for each in stored.values()) < MAX_USERS
            for model, traffic in seen.items():
                stored[model] = _with(stored.get(model, {}), traffic, has_room)
            connection.execute(routes.update().filter_by(canary_step=step).values(traffic=stored))


def traffic_of(registry: Registry, route: Route) -> tuple[Traffic, Traffic]:
    """The canary's and the stable model's, in the step that `route` is at."""
    assert route.canary_step and route.canary and route.stable
    with registry.database.reading() as connection:
        stored = _read(connection, route.canary_step)
    parse = _STORED.validate_python
    return parse(stored.get(route.canary, {})), parse(stored.get(route.stable, {}))


def _with(stored: dict[str, Any], more: Traffic, has_room: bool) -> dict[str, Any]:
    """Only the users who have just been seen are parsed, since a gateway does this all the time."""
    known = stored.get("by_user", {})
    users = {user: known.get(user, {}) for user in more.by_user if has_room or user in known}
    sums = _STORED.validate_python(stored | {"by_user": users})
    sums.add(more)
    for user, requests in sums.by_user.items():
        requests.add(more.by_user[user])
    written: dict[str, Any] = _STORED.dump_python(sums, mode="json")
    return written | {"by_user": known | written["by_user"]}


def _read(connection: sa.Connection, step: str) -> dict[str, Any]:
    return connection.scalar(sa.select(routes.c.traffic).filter_by(canary_step=step)) or {}
