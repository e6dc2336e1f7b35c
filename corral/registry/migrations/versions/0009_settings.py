"""Snapshots lose the first default image, the first lists of formats, and `initializer`."""

import sqlalchemy as sa
from alembic import op

from corral.basics.documents import merged
from corral.spec.settings.migration import changes_for_format_2

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    run = op.get_bind().execute
    for name, key in (("attempts", "token"), ("clusters", "name")):
        table = sa.table(name, sa.column(key), sa.column("settings", sa.JSON))
        for row_key, snapshot in run(table.select()).all():
            cluster = snapshot["settings"]
            changes = changes_for_format_2(cluster)
            changes["policy"] = changes_for_format_2(cluster["policy"])
            migrated = merged(snapshot, {"settings": changes})
            run(table.update().where(table.c[key] == row_key).values(settings=migrated))
