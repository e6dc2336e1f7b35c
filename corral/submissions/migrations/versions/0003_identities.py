"""References name a set by its digest, and each cluster's settings in force have one row."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, ForeignKey, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    uris = op.get_bind().execute(sa.text("SELECT weights, submission_id FROM weight_references"))
    held = {(uri.split("/")[-2], submission_id) for uri, submission_id in uris}
    op.drop_table("weight_references")
    references = op.create_table(
        "weight_references",
        Column("digest", Text, primary_key=True),
        Column("submission_id", Text, ForeignKey("submissions.id"), primary_key=True),
    )
    op.bulk_insert(references, [{"digest": each, "submission_id": user} for each, user in held])
