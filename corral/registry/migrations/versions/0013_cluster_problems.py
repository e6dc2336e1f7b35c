"""What is wrong with saved clusters' blocks."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "cluster_problems",
        Column("cluster", sa.Text, primary_key=True),
        Column("message", sa.Text, nullable=False),
        Column("since", sa.DateTime, nullable=False),
    )
