"""Totals of requests for each day, model, route and token. They hold no text, and name no user."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, NamedTuple, Self

import sqlalchemy as sa

from corral.registry.database import Database
from corral.registry.schema import tokens, usage


class UsageKey(NamedTuple):
    day: date
    """In UTC."""
    submission_id: str
    route: str
    """Empty if the model was asked by its id."""
    token: str
    """Its name. Empty for CORRAL_API_TOKEN."""


@dataclass(slots=True)
class Totals:
    requests: int = 0
    errors: int = 0
    """Those that the model failed or had no room for."""
    input_tokens: int = 0
    output_tokens: int = 0
    latencies: dict[int, int] = field(default_factory=dict)
    """Of the replies that ended, by `latency_buckets`."""

    @classmethod
    def read(cls, row: sa.Row[Any]) -> Self:
        return cls(*row[len(UsageKey._fields) : -1], latencies=dict(row[-1]))  # type: ignore[misc]

    def add(self, other: "Totals") -> None:
        self.requests += other.requests
        self.errors += other.errors
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        latencies = self.latencies
        for bucket, count in other.latencies.items():
            latencies[bucket] = latencies.get(bucket, 0) + count


def add_usage(
    database: Database, counted: Mapping[UsageKey, Totals], token_uses: Mapping[str, datetime]
) -> None:
    """Add one gateway's counts. `token_uses` has the last use of tokens, by their digests."""
    with database.writing() as connection:
        for key, more in counted.items():
            removing = usage.delete().filter_by(**key._asdict()).returning(*usage.c)
            earlier = connection.execute(removing).first()
            sums = Totals.read(earlier) if earlier else Totals()
            sums.add(more)
            counts = sums.requests, sums.errors, sums.input_tokens, sums.output_tokens
            connection.execute(usage.insert().values((*key, *counts, [*sums.latencies.items()])))
        for digest, at in token_uses.items():
            is_later = tokens.c.last_used_at.is_(None) | (tokens.c.last_used_at < at)
            this = tokens.update().where(tokens.c.digest == digest, is_later)
            connection.execute(this.values(last_used_at=at))


def read_usage(database: Database, *where: sa.ColumnElement[bool]) -> dict[UsageKey, Totals]:
    rows = database.rows(usage.select().where(*where))
    return {UsageKey(*row[: len(UsageKey._fields)]): Totals.read(row) for row in rows}
