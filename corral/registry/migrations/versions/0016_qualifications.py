"""Qualifications, and the answers behind them. A route's history may now have a `refused`."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, ForeignKey

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "qualifications",
        Column("submission_id", sa.Text, ForeignKey("submissions.id"), primary_key=True),
        Column("report", sa.JSON, nullable=False),
    )
    op.create_table(
        "kept_answers",
        Column("submission_id", sa.Text, ForeignKey("submissions.id"), primary_key=True),
        Column("question", sa.Text, primary_key=True),
        Column("answer", sa.JSON, nullable=False),
    )
