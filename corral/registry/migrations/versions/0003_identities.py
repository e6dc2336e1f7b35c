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
    """The newest attempt's settings, under the policy that was saved, if any was.

    A saved cluster's row is only a copy. The next flow to run reads its blocks again.
    """
    read = op.get_bind().execute
    used = sa.text("SELECT settings FROM attempts ORDER BY created_at").columns(settings=sa.JSON)
    newest = {each["settings"]["name"]: each for (each,) in read(used) if not each.get("is_reused")}
    adopted = sa.text("SELECT cluster, policy FROM cluster_policies").columns(policy=sa.JSON)
    saved = {row.cluster: row.policy for row in read(adopted)}
    op.drop_table("cluster_policies")
    clusters = op.create_table(
        "clusters",
        Column("name", Text, primary_key=True),
        Column("settings", sa.JSON, nullable=False),
        Column("is_saved", sa.Boolean, nullable=False),
    )
    for name, snapshot in newest.items():
        is_saved = name in saved and name != "local"  # That one may be only built in.
        if name in saved and (is_saved or snapshot["from_blocks"]):
            snapshot["settings"]["policy"] = saved[name]
        read(clusters.insert().values(name=name, settings=snapshot, is_saved=is_saved))
