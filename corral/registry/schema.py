"""The registry's tables. A change here needs a migration; a test compares the two."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Column, ForeignKey, Table


def now() -> datetime:
    return datetime.now(UTC)


class Instant(sa.TypeDecorator[datetime]):
    """A time in UTC, which SQLite would otherwise return without its zone."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def result_processor(self, dialect: sa.Dialect, coltype: object) -> Callable[[Any], Any]:
        """One call for each value, in place of SQLAlchemy's three, since a list has very many."""
        if dialect.name == "sqlite":
            return lambda text: text and datetime.fromisoformat(f"{text}Z")
        return lambda naive: naive and datetime.combine(naive, naive.time(), UTC)


class Text(sa.TypeDecorator[str]):
    """Text from anywhere. Databases refuse NUL and lone surrogates, and logs can hold both."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "?").encode(errors="replace").decode()


Json = sa.JSON(none_as_null=True)
metadata = sa.MetaData()

installation = Table(
    "installation",
    metadata,
    Column("id", Text, primary_key=True),
    Column("restore", Text),  # unseen, then shown; null once an operator has confirmed it.
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("revoked_at", Instant),
    Column("revoked_by", Text),
    Column("last_used_at", Instant),
    Column("routes", Json),
    Column("expires_at", Instant),
)

id_series = Table(
    "id_series",
    metadata,
    Column("name", Text, primary_key=True),
    Column("last_version", sa.Integer, nullable=False),
)

clusters = Table(
    "clusters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("settings", Json, nullable=False),
    Column("is_saved", sa.Boolean, nullable=False),
)

# Saved clusters whose blocks are invalid. One that was never valid has no row above.
cluster_problems = Table(
    "cluster_problems",
    metadata,
    Column("cluster", Text, primary_key=True),
    Column("message", Text, nullable=False),
    Column("since", Instant, nullable=False),
)

submissions = Table(
    "submissions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Instant, nullable=False, index=True),
    Column("spec", Json, nullable=False),
    Column("idempotency_key", Text, unique=True),
    Column("cluster", Text, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("attempt", Text, nullable=False),
    Column("cleanup_pending", sa.Boolean, nullable=False, default=False),
    Column("error", Json),
    Column("is_internal_developer", sa.Boolean, nullable=False),
    Column("is_pinned", sa.Boolean, nullable=False, server_default=sa.false()),
    Column("is_judge", sa.Boolean, nullable=False, server_default=sa.false()),
    Column("visibility", Text),  # A developer's is null until Preflight has read it.
    # From Preflight.
    Column("model_revision", Text),
    Column("model_architecture", Text),
    Column("model_num_parameters", sa.BigInteger),
    Column("weights_uri", Text),
    # From the checks.
    Column("stress", Json),
    Column("family_friendly", Json),
    # From the arena.
    Column("last_used_at", Instant),
    Column("num_battles", sa.Integer, nullable=False, default=0),
    Column("num_wins", sa.Integer, nullable=False, default=0),
    Column("celo_rating", sa.Float),
    Column("rating_lower", sa.Float),
    Column("rating_upper", sa.Float),
    Column("ineligible_reason", Text),
)

attempts = Table(
    "attempts",
    metadata,
    Column("attempt_id", Text, primary_key=True),
    Column("submission_id", Text, ForeignKey("submissions.id"), nullable=False, index=True),
    Column("created_at", Instant, nullable=False),
    Column("is_redeploy", sa.Boolean, nullable=False),
    Column("settings", Json, nullable=False),
    Column("plan", Json),
    Column("run_id", Text, index=True),
    Column("heartbeat_at", Instant),
    # It has a share in its server from the time that it joins until its cleanup is confirmed.
    Column("server_id", Text, index=True),
    Column("joined_at", Instant),
    Column("released_at", Instant),
    Column("is_by_developer", sa.Boolean, nullable=False, server_default=sa.false()),
    Column("has_hub_token", sa.Boolean, nullable=False, server_default=sa.false()),
    Column("capabilities", Json),
    Column("evaluations", Json, nullable=False, server_default="[]"),
    Column("evaluated_at", Instant),
)

servers = Table(
    "servers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Instant, nullable=False),
    Column("cluster", Text, nullable=False),
    Column("settings", Json, nullable=False),
    Column("plan", Json, nullable=False),
    Column("is_dedicated", sa.Boolean, nullable=False),
    Column("is_judge", sa.Boolean, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("replicas", sa.Integer, nullable=False),
    Column("claimed_gpus", sa.Integer, default=0),  # Of the budget, for all its slots.
    Column("admitted_at", Instant),
    Column("specification", Text),
    Column("address", Json),
    Column("health", Json),
    # server.py says what these mean.
    Column("machine", Text),
    Column("need", Json, nullable=False, server_default="{}"),
    Column("slots", Json, nullable=False, server_default="[]"),
    Column("min_replicas", sa.Integer),
    Column("max_replicas", sa.Integer, nullable=False, server_default="1"),
    Column("serving", Json, nullable=False, server_default="[]"),
    Column("retiring", Json, nullable=False, server_default="[]"),
    Column("trouble", Json, nullable=False, server_default="{}"),
    Column("is_down", sa.Boolean, nullable=False, server_default=sa.false()),
    Column("changed_at", Instant, default=now),
    Column("queued_at", Instant),  # When it began to wait for room.
    Column("start_seconds", sa.Float),  # What its last start took.
)

server_changes = Table(
    "server_changes",
    metadata,
    Column("id", sa.Integer, primary_key=True),
    Column("server_id", Text, ForeignKey("servers.id"), nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("at", Instant, nullable=False),
    Column("replicas", sa.Integer, nullable=False),
    Column("reason", Text, nullable=False),
    Column("is_announced", sa.Boolean, nullable=False, server_default=sa.false(), index=True),
)

# Each change of a server's claim, for the GPU-hours before it.
resizes = Table(
    "resizes",
    metadata,
    Column("id", sa.Integer, primary_key=True),
    Column("server_id", Text, ForeignKey("servers.id"), nullable=False),
    Column("at", Instant, nullable=False),
    Column("gpus_before", sa.Integer, nullable=False),
)

status_changes = Table(
    "status_changes",
    metadata,
    Column("id", sa.Integer, primary_key=True),
    Column("submission_id", Text, ForeignKey("submissions.id"), nullable=False, index=True),
    Column("status", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("at", Instant, nullable=False),
    Column("reason", Text, nullable=False),
)

stages = Table(
    "stages",
    metadata,
    Column("id", sa.Integer, primary_key=True),
    Column("attempt", Text, ForeignKey("attempts.attempt_id"), nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("started_at", Instant, nullable=False),
    Column("seconds", sa.Float),
    Column("message", Text, nullable=False, default=""),
)

log_lines = Table(
    "log_lines",
    metadata,
    Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    Column("submission_id", Text, ForeignKey("submissions.id"), nullable=False, index=True),
    Column("at", Instant, nullable=False),
    Column("level", Text, nullable=False),
    Column("message", Text, nullable=False),
)

# Of each submission's latest evaluation.
judged_replies = Table(
    "judged_replies",
    metadata,
    Column("submission_id", Text, ForeignKey("submissions.id"), primary_key=True),
    Column("position", sa.Integer, primary_key=True),
    Column("sample", Json, nullable=False),
)

# Each submission's latest, as the candidate.
qualifications = Table(
    "qualifications",
    metadata,
    Column("submission_id", Text, ForeignKey("submissions.id"), primary_key=True),
    Column("report", Json, nullable=False),
)

# What it has said in qualifications, by a hash of the question.
kept_answers = Table(
    "kept_answers",
    metadata,
    Column("submission_id", Text, ForeignKey("submissions.id"), primary_key=True),
    Column("question", Text, primary_key=True),
    Column("answer", Json, nullable=False),
)

judge_checks = Table(
    "judge_checks",
    metadata,
    Column("key", Text, primary_key=True),
    Column("flags", Json, nullable=False),
    Column("checked_at", Instant, nullable=False),
)

weight_references = Table(
    "weight_references",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("submission_id", Text, ForeignKey("submissions.id"), primary_key=True),
)

leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("token", Text, nullable=False),
    Column("process", Json, nullable=False),
    Column("expires_at", Instant, nullable=False),
)

gateways = Table(
    "gateways",
    metadata,
    Column("id", Text, primary_key=True),
    Column("process", Json, nullable=False),
    Column("reported_at", Instant, nullable=False),
    Column("in_flight", Json, nullable=False),  # Rows of a Target and its count.
    Column("asked", sa.Integer, nullable=False),  # The latest roll call, and the latest answered.
    Column("answered", sa.Integer, nullable=False),
)

# What all gateways have served. usage.py says what the columns mean, and relies on their order.
usage = Table(
    "usage",
    metadata,
    Column("day", sa.Date, primary_key=True),
    Column("submission_id", Text, primary_key=True),
    Column("route", Text, primary_key=True),
    Column("token", Text, primary_key=True),
    Column("requests", sa.BigInteger, nullable=False),
    Column("errors", sa.BigInteger, nullable=False),
    Column("input_tokens", sa.BigInteger, nullable=False),
    Column("output_tokens", sa.BigInteger, nullable=False),
    Column("latencies", Json, nullable=False),  # Pairs of a bucket and its count.
)

open_battles = Table(
    "open_battles",
    metadata,
    Column("id", Text, primary_key=True),
    Column("model_a", Text, nullable=False),
    Column("model_b", Text, nullable=False),
    Column("opened_at", Instant, nullable=False, index=True),
)

battles = Table(
    "battles",
    metadata,
    Column("id", Text, primary_key=True),
    Column("model_a", Text, nullable=False),
    Column("model_b", Text, nullable=False),
    Column("winner", Text, nullable=False),  # a, b or tie
    Column("source", Text, nullable=False),  # vote or import
    Column("counted_at", Instant, nullable=False),
    Column("voter", Text),
)
_NAMED = battles.c.voter.is_not(None)
sa.Index("ix_battles_voter", battles.c.voter, sqlite_where=_NAMED, postgresql_where=_NAMED)

# What was said in a battle, where both models' clusters keep that.
battle_texts = Table(
    "battle_texts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("model_a", Text, nullable=False),
    Column("model_b", Text, nullable=False),
    Column("held_at", Instant, nullable=False, index=True),
    Column("conversation", Json, nullable=False),
    Column("reply_a", Text, nullable=False),
    Column("reply_b", Text, nullable=False),
)

# `battles` summed by pair, so that rating takes no longer as they pile up.
battle_tallies = Table(
    "battle_tallies",
    metadata,
    Column("model_a", Text, ForeignKey("submissions.id"), primary_key=True),
    Column("model_b", Text, ForeignKey("submissions.id"), primary_key=True),
    Column("wins_a", sa.Integer, nullable=False),
    Column("wins_b", sa.Integer, nullable=False),
    Column("ties", sa.Integer, nullable=False),
)

routes = Table(
    "routes",
    metadata,
    Column("name", Text, primary_key=True),
    Column("stable", Text, ForeignKey("submissions.id")),
    Column("previous", Text, ForeignKey("submissions.id")),
    Column("previous_until", Instant),
    Column("canary", Text, ForeignKey("submissions.id")),
    Column("canary_share", sa.Float, nullable=False),
    Column("canary_step", Text),
    Column("traffic", Json),  # What all gateways have seen in this step.
)

route_changes = Table(
    "route_changes",
    metadata,
    Column("id", sa.Integer, primary_key=True),
    Column("route", Text, nullable=False, index=True),
    Column("change", Json, nullable=False),
)

# Watched commits that are to become canaries once they are deployed and scored.
route_candidates = Table(
    "route_candidates",
    metadata,
    Column("submission_id", Text, ForeignKey("submissions.id"), primary_key=True),
    Column("route", Text, nullable=False),
)
