"""Routes, their history, and the models that wait for one."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, ForeignKey, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "routes",
        Column("name", Text, primary_key=True),
        Column("stable", Text, ForeignKey("submissions.id")),
        Column("previous", Text, ForeignKey("submissions.id")),
        Column("previous_until", sa.DateTime),
        Column("canary", Text, ForeignKey("submissions.id")),
        Column("canary_share", sa.Float, nullable=False),
        Column("canary_step", Text),
        Column("traffic", sa.JSON),
    )
    op.create_table(
        "route_changes",
        Column("id", sa.Integer, primary_key=True),
        Column("route", Text, nullable=False, index=True),
        Column("change", sa.JSON, nullable=False),
    )
    op.create_table(
        "route_candidates",
        Column("submission_id", Text, ForeignKey("submissions.id"), primary_key=True),
        Column("route", Text, nullable=False),
    )
