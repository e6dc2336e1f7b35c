"""Tokens, what developers submit, pins, and the pause after a restore."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, DateTime, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "tokens",
        Column("digest", Text, primary_key=True),
        Column("name", Text, nullable=False),
        Column("role", Text, nullable=False),
        Column("created_at", DateTime, nullable=False),
        Column("created_by", Text, nullable=False),
        Column("revoked_at", DateTime),
        Column("revoked_by", Text),
    )
    op.add_column("installation", Column("restore", Text))
    op.create_index("ix_submissions_created_at", "submissions", ["created_at"])
    for table, name in (
        ("submissions", "is_pinned"),
        ("attempts", "is_by_developer"),
        ("attempts", "has_hub_token"),
    ):
        op.add_column(table, Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
