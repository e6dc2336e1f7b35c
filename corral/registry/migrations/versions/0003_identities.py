"""References name a set by its digest, and each cluster's settings in force have one row."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, ForeignKey, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _refer_by_digest()
    _gather_clusters()


def _refer_by_digest() -> None:
    uris = op.get_bind().execute(sa.text("SELECT weights, submission_id FROM weight_references"))
    held = {(uri.split("/")[-2], submission_id) for uri, submission_id in uris}
    op.drop_table("weight_references")
    references = op.create_table(
        "weight_references",
        Column("digest", Text, primary_key=True),
        Column("submission_id", Text, ForeignKey("submissions.id"), primary_key=True),
    )
    op.bulk_insert(references, [{"digest": each, "submission_id": user} for each, user in held])


def _gather_clusters() -> None:
    """What was saved comes before any file, and among equals the newer."""
    read, types = op.get_bind().execute, {"at": sa.DateTime, "document": sa.JSON}
    attempts = sa.text("SELECT created_at AS at, settings AS document FROM attempts ORDER BY at")
    newest: dict[str, tuple[Any, ...]] = {}
    for at, snapshot in read(attempts.columns(**types)):
        name = snapshot["settings"]["name"]
        is_saved = snapshot["from_blocks"] and name != "local"  # That one is also built in.
        if name not in newest or (not snapshot.get("is_reused") and is_saved >= newest[name][2]):
            newest[name] = at, snapshot, is_saved
    policies = sa.text("SELECT cluster, seen_at AS at, policy AS document FROM cluster_policies")
    for name, seen_at, policy in read(policies.columns(**types)):
        if name in newest:
            at, snapshot, is_saved = newest[name]
            if seen_at >= at or not (is_saved or name == "local"):
                snapshot["settings"]["policy"] = policy
                newest[name] = at, snapshot, name != "local"
    op.drop_table("cluster_policies")
    clusters = op.create_table(
        "clusters",
        Column("name", Text, primary_key=True),
        Column("settings", sa.JSON, nullable=False),
        Column("is_saved", sa.Boolean, nullable=False),
    )
    for name, (_, snapshot, is_saved) in newest.items():
        read(clusters.insert().values(name=name, settings=snapshot, is_saved=is_saved))
