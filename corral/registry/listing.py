"""Records by filter, a batch at a time, so that few are in memory at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from corral.registry.record import Record, read_records
from corral.registry.registry import Registry
from corral.registry.schema import Text, submissions
from corral.spec.status import Status

_BATCH = 500
_ORDER = submissions.c.created_at, submissions.c.id


@dataclass(frozen=True)
class Selection:
    statuses: Sequence[Status] = ()
    developer: str | None = None
    name: str | None = None
    """Part of the name, the repository or the id, in any case."""
    cluster: str | None = None
    after: Record | None = None
    is_newest_first: bool = False


def select_records(
    registry: Registry, selection: Selection, limit: int | None = None
) -> Iterator[Record]:
    order = map(sa.desc if selection.is_newest_first else sa.asc, _ORDER)
    query = sa.select(submissions.c.id).where(*_conditions(selection)).order_by(*order)
    chosen = registry.database.scalars(query.limit(limit))
    for start in range(0, len(chosen), _BATCH):
        batch = submissions.c.id.in_(chosen[start : start + _BATCH])
        with registry.database.reading() as connection:
            records = read_records(connection, batch)
        yield from reversed(records) if selection.is_newest_first else records


def _conditions(selection: Selection) -> Iterator[sa.ColumnElement[bool]]:
    def given(field: str) -> sa.ColumnElement[str]:
        return sa.type_coerce(submissions.c.spec[field].as_string(), Text)

    if selection.statuses:
        yield submissions.c.status.in_(selection.statuses)
    if selection.developer:
        yield given("developer_uid") == selection.developer
    if selection.cluster:
        yield submissions.c.cluster == selection.cluster
    if selection.name:
        names = submissions.c.id, given("model_name"), given("model_repo")
        yield sa.or_(*(each.icontains(selection.name, autoescape=True) for each in names))
    if last := selection.after:
        place, its = sa.tuple_(*_ORDER), (last.timestamp, last.submission_id)
        yield place < its if selection.is_newest_first else place > its
