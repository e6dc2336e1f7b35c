"""What a deployed model can do, and generation_params that may leave a setting to the model."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

# Where a submission's generation_params are kept.
_PLACES = (
    ("submissions", "id", "spec", ("generation_params",)),
    ("submissions", "id", "stress", ("produced_by", "sampling")),
    ("submissions", "id", "family_friendly", ("produced_by", "sampling")),
    ("attempts", "token", "plan", ("submission", "generation_params")),
)


def upgrade() -> None:
    op.add_column("attempts", sa.Column("capabilities", sa.JSON))
    for place in _PLACES:
        _keep_repetition_penalty_off(*place)


def _keep_repetition_penalty_off(name: str, key: str, column: str, path: tuple[str, ...]) -> None:
    """It could not be set and was never applied. Left unset, it would now be the model's own."""
    table, connection = sa.table(name, sa.column(key), sa.column(column, sa.JSON)), op.get_bind()
    changed = []
    for row_key, document in connection.execute(table.select()).all():
        params = document
        for step in path:
            params = (params or {}).get(step)
        if params:
            params["repetition_penalty"] = 1.0
            changed.append({"row_key": row_key, column: document})
    if changed:
        connection.execute(table.update().where(table.c[key] == sa.bindparam("row_key")), changed)
