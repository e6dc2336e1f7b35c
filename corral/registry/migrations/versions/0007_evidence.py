"""Judges that Corral serves, their checks and verdicts, and battles' voters and texts."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, ForeignKey, Text

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    is_judge = Column("is_judge", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("submissions", is_judge)
    op.create_table(
        "judged_replies",
        Column("submission_id", Text, ForeignKey("submissions.id"), primary_key=True),
        Column("position", sa.Integer, primary_key=True),
        Column("sample", sa.JSON, nullable=False),
    )
    op.create_table(
        "judge_checks",
        Column("key", Text, primary_key=True),
        Column("flags", sa.JSON, nullable=False),
        Column("checked_at", sa.DateTime, nullable=False),
    )
    op.add_column("battles", Column("voter", Text))
    named = sa.text("voter IS NOT NULL")
    op.create_index(
        "ix_battles_voter", "battles", ["voter"], sqlite_where=named, postgresql_where=named
    )
    op.create_table(
        "battle_texts",
        Column("id", Text, primary_key=True),
        Column("model_a", Text, nullable=False),
        Column("model_b", Text, nullable=False),
        Column("held_at", sa.DateTime, nullable=False, index=True),
        Column("conversation", sa.JSON, nullable=False),
        Column("reply_a", Text, nullable=False),
        Column("reply_b", Text, nullable=False),
    )
