"""Servers get a table. Each attempt that may have a service gets one, under the labels it has."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, ForeignKey, Integer, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("attempts", Column("server_id", Text))
    op.create_index("ix_attempts_server_id", "attempts", ["server_id"])
    servers = op.create_table(
        "servers",
        Column("id", Text, primary_key=True),
        Column("first_attempt", Text, ForeignKey("attempts.token"), nullable=False),
        Column("plan", sa.JSON, nullable=False),
        Column("replicas", Integer, nullable=False),
        Column("is_dedicated", sa.Boolean, nullable=False),
        Column("health", sa.JSON),
    )
    op.create_table(
        "resizes",
        Column("id", Integer, primary_key=True),
        Column("server_id", Text, ForeignKey("servers.id"), nullable=False),
        Column("at", sa.DateTime, nullable=False),
        Column("gpus_before", Integer, nullable=False),
    )
    run = op.get_bind().execute
    held = (
        "SELECT token, plan, settings FROM attempts WHERE plan IS NOT NULL AND released_at IS NULL"
    )
    for token, plan, snapshot in run(sa.text(held).columns(plan=sa.JSON, settings=sa.JSON)).all():
        settings = snapshot["settings"]
        replicas = settings["kserve"]["replicas"] if settings["kind"] == "kserve" else 1
        row = {"id": f"server-{token[:10]}", "first_attempt": token}
        run(servers.insert().values(**row, plan=plan, replicas=replicas, is_dedicated=False))
        run(sa.text("UPDATE attempts SET server_id = :id WHERE token = :first_attempt"), row)
