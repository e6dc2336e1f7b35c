"""Who may use a submission, and tokens that end or are limited to routes."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_submissions = sa.table("submissions", sa.column("id"), sa.column("visibility"))
_BY_DEVELOPERS = "SELECT submission_id FROM attempts WHERE is_by_developer AND NOT is_redeploy"
_REASONS = "SELECT submission_id, reason FROM status_changes WHERE status = 'pending' ORDER BY id"


def upgrade() -> None:
    op.add_column("tokens", sa.Column("routes", sa.JSON))
    op.add_column("tokens", sa.Column("expires_at", sa.DateTime))
    op.add_column("submissions", sa.Column("visibility", sa.Text))
    run = op.get_bind().execute
    run(_submissions.update().values(visibility="public"))
    # A Hub token left no trace, so any submission of a developer's may have come with one.
    private = set(run(sa.text(_BY_DEVELOPERS)).scalars())
    for name, reason in run(sa.text(_REASONS)).all():
        if (original := re.match(r"resubmitted from ([^;\s]+)", reason)) and original[1] in private:
            private.add(name)
    for name in private:
        run(_submissions.update().filter_by(id=name).values(visibility="private"))
