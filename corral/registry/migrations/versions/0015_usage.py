"""Totals of requests by day, and each token's last use."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("tokens", Column("last_used_at", sa.DateTime))
    op.create_table(
        "usage",
        Column("day", sa.Date, primary_key=True),
        Column("submission_id", sa.Text, primary_key=True),
        Column("route", sa.Text, primary_key=True),
        Column("token", sa.Text, primary_key=True),
        Column("requests", sa.BigInteger, nullable=False),
        Column("errors", sa.BigInteger, nullable=False),
        Column("input_tokens", sa.BigInteger, nullable=False),
        Column("output_tokens", sa.BigInteger, nullable=False),
        Column("latencies", sa.JSON, nullable=False),
    )
