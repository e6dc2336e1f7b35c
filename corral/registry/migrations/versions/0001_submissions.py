"""Submissions, their attempts and their journal."""

import secrets

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, ForeignKey, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    installation = op.create_table("installation", Column("id", Text, primary_key=True))
    op.bulk_insert(installation, [{"id": f"corral-{secrets.token_hex(5)}"}])
    op.create_table(
        "id_series",
        Column("name", Text, primary_key=True),
        Column("last_version", sa.Integer, nullable=False),
    )
    op.create_table(
        "submissions",
        Column("id", Text, primary_key=True),
        Column("created_at", sa.DateTime, nullable=False),
        Column("spec", sa.JSON, nullable=False),
        Column("idempotency_key", Text, unique=True),
        Column("cluster", Text, nullable=False),
        Column("status", Text, nullable=False, index=True),
        Column("attempt", Text, nullable=False),
        Column("cleanup_pending", sa.Boolean, nullable=False),
        Column("error", sa.JSON),
        Column("is_internal_developer", sa.Boolean, nullable=False),
        Column("model_revision", Text),
        Column("model_architecture", Text),
        Column("model_num_parameters", sa.BigInteger),
        Column("weights_uri", Text),
        Column("stress", sa.JSON),
        Column("family_friendly", sa.JSON),
        Column("last_used_at", sa.DateTime),
        Column("num_battles", sa.Integer, nullable=False),
        Column("num_wins", sa.Integer, nullable=False),
        Column("celo_rating", sa.Float),
        Column("rating_lower", sa.Float),
        Column("rating_upper", sa.Float),
        Column("ineligible_reason", Text),
    )
    op.create_table(
        "attempts",
        Column("token", Text, primary_key=True),
        Column("submission_id", Text, ForeignKey("submissions.id"), nullable=False, index=True),
        Column("created_at", sa.DateTime, nullable=False),
        Column("is_redeploy", sa.Boolean, nullable=False),
        Column("settings", sa.JSON, nullable=False),
        Column("plan", sa.JSON),
        Column("specification", Text),
        Column("endpoint", sa.JSON),
        Column("run_id", Text, index=True),
        Column("heartbeat_at", sa.DateTime),
        Column("gpus", sa.Integer),
        Column("admitted_at", sa.DateTime),
        Column("released_at", sa.DateTime),
    )
    op.create_table(
        "status_changes",
        Column("id", sa.Integer, primary_key=True),
        Column("submission_id", Text, ForeignKey("submissions.id"), nullable=False, index=True),
        Column("status", Text, nullable=False),
        Column("actor", Text, nullable=False),
        Column("at", sa.DateTime, nullable=False),
        Column("reason", Text, nullable=False),
    )
    op.create_table(
        "stages",
        Column("id", sa.Integer, primary_key=True),
        Column("attempt", Text, ForeignKey("attempts.token"), nullable=False, index=True),
        Column("name", Text, nullable=False),
        Column("state", Text, nullable=False),
        Column("started_at", sa.DateTime, nullable=False),
        Column("seconds", sa.Float),
        Column("message", Text, nullable=False),
    )
    op.create_table(
        "log_lines",
        Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        Column("submission_id", Text, ForeignKey("submissions.id"), nullable=False, index=True),
        Column("at", sa.DateTime, nullable=False),
        Column("level", Text, nullable=False),
        Column("message", Text, nullable=False),
    )
    op.create_table(
        "weight_references",
        Column("weights", Text, primary_key=True),
        Column("submission_id", Text, ForeignKey("submissions.id"), primary_key=True),
    )
    op.create_table(
        "leases",
        Column("name", Text, primary_key=True),
        Column("token", Text, nullable=False),
        Column("process", sa.JSON, nullable=False),
        Column("expires_at", sa.DateTime, nullable=False),
    )
