"""Servers sleep, scale and are restarted. Each has bounds, slots, replicas and a history."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op
from sqlalchemy import JSON, Boolean, Column, DateTime, Float, ForeignKey, Integer, Text

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    for column in (
        Column("machine", Text),
        Column("need", JSON, nullable=False, server_default="{}"),
        Column("slots", JSON, nullable=False, server_default="[]"),
        Column("min_replicas", Integer),
        Column("max_replicas", Integer, nullable=False, server_default="1"),
        Column("serving", JSON, nullable=False, server_default="[]"),
        Column("retiring", JSON, nullable=False, server_default="[]"),
        Column("trouble", JSON, nullable=False, server_default="{}"),
        Column("is_down", Boolean, nullable=False, server_default=sa.false()),
        Column("changed_at", DateTime),
        Column("queued_at", DateTime),
        Column("start_seconds", Float),
    ):
        op.add_column("servers", column)
    op.create_table(
        "server_changes",
        Column("id", Integer, primary_key=True),
        Column("server_id", Text, ForeignKey("servers.id"), nullable=False, index=True),
        Column("kind", Text, nullable=False),
        Column("at", DateTime, nullable=False),
        Column("replicas", Integer, nullable=False),
        Column("reason", Text, nullable=False),
        Column("is_announced", Boolean, nullable=False, server_default=sa.false(), index=True),
    )
    _describe_servers()


def _describe_servers() -> None:
    """One that `scale` had resized keeps that size. All count as used just now, so none sleeps
    because of the upgrade."""
    connection = op.get_bind()
    servers = sa.Table("servers", sa.MetaData(), autoload_with=connection)
    changes = []
    for row in connection.execute(servers.select()).all():
        settings, is_waiting = row.settings["settings"], row.state == "wanted"
        is_local = settings["kind"] == "local"
        usual = 1 if is_local else settings.get("kserve", {}).get("replicas", 1)
        slots = [] if is_waiting else [{"number": n, "cards": []} for n in range(row.replicas)]
        gpus = max(1, row.plan["fit"]["gpus"])
        changes.append(
            {
                "server_id": row.id,
                "need": {"gpus": gpus},
                "slots": slots,
                "min_replicas": None if row.replicas == usual else row.replicas,
                "max_replicas": row.replicas,
                "claimed_gpus": 0 if is_waiting else row.claimed_gpus or gpus * row.replicas,
                "queued_at": row.created_at if is_waiting and row.claimed_gpus else None,
                "changed_at": datetime.now(UTC).replace(tzinfo=None),
            }
        )
    if changes:
        this = servers.update().where(servers.c.id == sa.bindparam("server_id"))
        connection.execute(this, changes)
