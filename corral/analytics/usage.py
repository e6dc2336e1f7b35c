"""Usage with its GPU-hours and their cost: by day, and by model, route or token."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, NamedTuple

import sqlalchemy as sa

from corral.analytics.gpu_hours import hours_by_day, read_server_use
from corral.basics.latency_buckets import percentile_of
from corral.basics.values import Value
from corral.registry.registry import Registry
from corral.registry.schema import attempts, now, submissions, usage
from corral.registry.usage import Totals, read_usage

Grouping = Literal["model", "route", "token"]


class Use(NamedTuple):
    """What one token asked of one model, on one route, in one day."""

    day: date
    model: str
    route: str | None
    token: str | None
    """Both are None for a day on which the model had GPUs and no request."""
    totals: Totals
    gpu_hours: float
    cost: float | None


class _Sum(NamedTuple):
    totals: Totals
    gpu_hours: float
    cost: float | None


class UsageLine(Value):
    name: str | None
    """A day, or a model, route or token. Empty for a request by a model's id, or with
    CORRAL_API_TOKEN. Null for the GPU-hours of models on days when they had no request."""
    requests: int
    errors: int
    input_tokens: int
    output_tokens: int
    p50_seconds: float | None
    p95_seconds: float | None
    """Both are rounded up, by at most a tenth."""
    gpu_hours: float
    cost: float | None
    """Null unless a cluster sets `policy.gpu_hour_price`."""


class UsageReport(Value):
    total: UsageLine
    days: list[UsageLine]
    """Oldest first, in UTC."""
    groups: list[UsageLine]
    """Busiest first."""


def last_days(count: int) -> list[date]:
    """Today is the last of them."""
    return [now().date() - timedelta(days) for days in reversed(range(count))]


def read_uses(
    registry: Registry, since: date | None = None, *where: sa.ColumnElement[bool]
) -> Iterator[Use]:
    """Of the submissions that match. A model's GPU-hours of a day are shared out among its
    requests, by their tokens."""
    database, chosen = registry.database, sa.select(submissions.c.id).where(*where)
    start = datetime.combine(since, time(), UTC) if since else None
    # Their servers' other users have a share too.
    their_servers = sa.select(attempts.c.server_id).join(submissions).where(*where).correlate(None)
    hours = hours_by_day(read_server_use(database, start, attempts.c.server_id.in_(their_servers)))
    counted = read_usage(
        database, usage.c.day >= (since or date.min), usage.c.submission_id.in_(chosen)
    )
    prices = _prices(registry, where)
    weights: defaultdict[tuple[date, str], int] = defaultdict(int)
    for key, totals in counted.items():
        weights[key[:2]] += _weight(totals)
    for (day, model, route, token), totals in counted.items():
        share = hours.get((day, model), 0) * _weight(totals) / weights[day, model]
        yield Use(day, model, route, token, totals, share, _cost(share, prices.get(model)))
    for (day, model), idle in hours.items():
        if model in prices and (day, model) not in weights:
            yield Use(day, model, None, None, Totals(), idle, _cost(idle, prices[model]))


def usage_report(uses: Sequence[Use], days: Sequence[date], by: Grouping) -> UsageReport:
    by_day = _grouped(uses, lambda use: use.day.isoformat())
    sums = {name: _sum(by_day[name]) for name in map(date.isoformat, days)}
    return UsageReport(
        total=line_of(None, _sum(sums.values())),
        days=[line_of(*day) for day in sums.items()],
        groups=lines_by(uses, by),
    )


def lines_by(uses: Iterable[Use], by: Grouping) -> list[UsageLine]:
    groups = _grouped(uses, lambda use: getattr(use, by))
    lines = (line_of(name, _sum(group)) for name, group in groups.items())
    return sorted(lines, key=lambda line: (-line.requests, -line.gpu_hours, line.name or ""))


def line_of(name: str | None, use: Use | _Sum) -> UsageLine:
    sums = use.totals
    return UsageLine(
        name=name,
        requests=sums.requests,
        errors=sums.errors,
        input_tokens=sums.input_tokens,
        output_tokens=sums.output_tokens,
        p50_seconds=percentile_of(sums.latencies, 50),
        p95_seconds=percentile_of(sums.latencies, 95),
        gpu_hours=use.gpu_hours,
        cost=use.cost,
    )


def _sum(uses: Collection[Use | _Sum]) -> _Sum:
    totals, costs = Totals(), [use.cost for use in uses if use.cost is not None]
    for use in uses:
        totals.add(use.totals)
    return _Sum(totals, sum(use.gpu_hours for use in uses), sum(costs) if costs else None)


def _grouped(
    uses: Iterable[Use], name_of: Callable[[Use], str | None]
) -> defaultdict[str | None, list[Use]]:
    groups = defaultdict(list)
    for use in uses:
        groups[name_of(use)].append(use)
    return groups


def _prices(registry: Registry, where: Sequence[sa.ColumnElement[bool]]) -> dict[str, float]:
    """For each submission that matches. 0 where its cluster sets none."""
    rows = registry.database.rows(sa.select(*submissions.c["id", "cluster"]).where(*where))
    policies = registry.clusters.policies()
    return {row.id: policies[row.cluster].gpu_hour_price for row in rows}


def _weight(totals: Totals) -> int:
    """A request that failed has no tokens, and weighs as one."""
    return max(totals.input_tokens + totals.output_tokens, totals.requests)


def _cost(gpu_hours: float, price: float | None) -> float | None:
    return gpu_hours * price if price else None
