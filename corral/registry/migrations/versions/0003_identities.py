"""References name a set by its digest, and each cluster's settings in force have one row."""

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
    """What was in force stays so. The next flow to run finds out which of them are saved."""
    read = op.get_bind().execute
    used = "SELECT settings, created_at FROM attempts ORDER BY created_at"
    rows = read(sa.text(used).columns(settings=sa.JSON))
    newest = {it["settings"]["name"]: (it, at) for it, at in rows if not it.get("is_reused")}
    adopted = sa.text("SELECT cluster, policy, seen_at FROM cluster_policies")
    for name, policy, seen_at in read(adopted.columns(policy=sa.JSON)):
        if name in newest and seen_at >= newest[name][1]:
            newest[name][0]["settings"]["policy"] = policy
    op.drop_table("cluster_policies")
    clusters = op.create_table(
        "clusters",
        Column("name", Text, primary_key=True),
        Column("settings", sa.JSON, nullable=False),
        Column("is_saved", sa.Boolean, nullable=False),
    )
    for name, (snapshot, _) in newest.items():
        read(clusters.insert().values(name=name, settings=snapshot, is_saved=False))
