"""Every change of a server's state or size. Nothing else writes the state."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from corral.basics.errors import ConflictError
from corral.basics.redaction import redact
from corral.basics.values import Value
from corral.registry.database import Database
from corral.registry.schema import now, server_changes, servers
from corral.registry.server import CHANGES, State

Kind = State | Literal["down", "scaled", "replacing", "failed"]
"""A state that it entered, or what else happened. One that is `down` is `starting` again."""


class ServerChange(Value):
    server_id: str
    kind: Kind
    at: datetime
    replicas: int
    reason: str


def move(
    connection: sa.Connection,
    server_id: str,
    to: State,
    reason: str,
    *,
    down_since: datetime | None = None,
    **values: object,
) -> None:
    """Change a server's state, if CHANGES allows it."""
    state = connection.execute(sa.select(servers.c.state).filter_by(id=server_id)).scalar_one()
    if to not in CHANGES[state]:
        raise ConflictError(f"{server_id} is {state}, so it cannot become {to}.")
    at = down_since or now()
    values |= {"state": to, "changed_at": at, "is_down": bool(down_since)}
    connection.execute(servers.update().filter_by(id=server_id).values(values))
    note(connection, server_id, "down" if down_since else to, reason, at)


def note(
    connection: sa.Connection, server_id: str, kind: Kind, reason: str, at: datetime | None = None
) -> None:
    wanted = sa.select(servers.c.replicas).filter_by(id=server_id).scalar_subquery()
    replicas = 0 if kind == "stopped" else wanted
    change = {"server_id": server_id, "kind": kind, "at": at or now(), "reason": redact(reason)}
    connection.execute(server_changes.insert().values(replicas=replicas, **change))


def read_history(database: Database, *where: sa.ColumnElement[bool]) -> list[ServerChange]:
    """Oldest first."""
    rows = database.rows(server_changes.select().where(*where).order_by(server_changes.c.id))
    return [ServerChange.read(row._asdict()) for row in rows]


def announce_news(database: Database, announce: Callable[[ServerChange], None]) -> None:
    """Pass on each change once, whichever process made it."""
    unannounced = server_changes.c.is_announced.is_(False)
    if not database.rows(sa.select(server_changes.c.id).where(unannounced).limit(1)):
        return
    taking = server_changes.update().where(unannounced).values(is_announced=True)
    with database.writing() as connection:
        rows = connection.execute(taking.returning(*server_changes.c)).all()
    for row in sorted(rows, key=lambda row: row.id):
        announce(ServerChange.read(row._asdict()))
