"""The times when a server that should have answered had no replica."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from corral.registry.database import Database
from corral.registry.schema import attempts, now, server_changes

_DOWN = server_changes.alias("down")
_ENDED_AT = (
    sa.select(server_changes.c.at)
    .where(server_changes.c.server_id == _DOWN.c.server_id, server_changes.c.id > _DOWN.c.id)
    .where(server_changes.c.kind.in_(("ready", "asleep", "stopped")))
    .order_by(server_changes.c.id)
    .limit(1)
    .scalar_subquery()
)
_OUTAGES = sa.select(_DOWN, _ENDED_AT.label("ended_at")).where(_DOWN.c.kind == "down")


class Outage(NamedTuple):
    began_at: datetime
    seconds: float
    is_over: bool
    submission_ids: list[str]
    cause: str


def read_outages(database: Database, since: datetime) -> list[Outage]:
    """Those that had not ended by then."""
    present, users = now(), defaultdict(list)
    outages = database.rows(_OUTAGES.where(sa.func.coalesce(_ENDED_AT, present) > since))
    using = sa.select(*attempts.c["server_id", "submission_id", "joined_at", "released_at"])
    hit = attempts.c.server_id.in_({each.server_id for each in outages})
    for user in database.rows(using.where(hit).order_by(attempts.c.created_at)):
        users[user.server_id].append(user)
    return [
        Outage(
            began_at=each.at,
            seconds=((each.ended_at or present) - each.at).total_seconds(),
            is_over=each.ended_at is not None,
            submission_ids=[
                user.submission_id
                for user in users[each.server_id]
                if user.joined_at <= each.at < (user.released_at or present)
            ],
            cause=each.reason,
        )
        for each in outages
    ]
