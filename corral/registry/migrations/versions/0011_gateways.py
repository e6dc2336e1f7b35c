"""The running gateways, with their requests in flight."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "gateways",
        Column("id", sa.Text, primary_key=True),
        Column("process", sa.JSON, nullable=False),
        Column("reported_at", sa.DateTime, nullable=False),
        Column("in_flight", sa.JSON, nullable=False),
        Column("asked", sa.Integer, nullable=False),
        Column("answered", sa.Integer, nullable=False),
    )
