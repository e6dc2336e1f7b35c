"""Battles, their tallies, and the policies that they are rated under."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, ForeignKey, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "open_battles",
        Column("id", Text, primary_key=True),
        Column("model_a", Text, nullable=False),
        Column("model_b", Text, nullable=False),
        Column("opened_at", sa.DateTime, nullable=False, index=True),
    )
    op.create_table(
        "battles",
        Column("id", Text, primary_key=True),
        Column("model_a", Text, nullable=False),
        Column("model_b", Text, nullable=False),
        Column("winner", Text, nullable=False),
        Column("source", Text, nullable=False),
        Column("counted_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "battle_tallies",
        Column("model_a", Text, ForeignKey("submissions.id"), primary_key=True),
        Column("model_b", Text, ForeignKey("submissions.id"), primary_key=True),
        Column("wins_a", sa.Integer, nullable=False),
        Column("wins_b", sa.Integer, nullable=False),
        Column("ties", sa.Integer, nullable=False),
    )
    op.create_table(
        "cluster_policies",
        Column("cluster", Text, primary_key=True),
        Column("policy", sa.JSON, nullable=False),
        Column("seen_at", sa.DateTime, nullable=False),
    )
