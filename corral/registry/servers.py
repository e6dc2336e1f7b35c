"""Which submissions use which server.

An attempt names its server, and uses it for as long as it is live. Only a server that has such a
user can be joined, and no attempt becomes live again. So whoever finds none may stop the server.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any

import sqlalchemy as sa

from corral.basics.clock import Deadline
from corral.clusters.factory import open_cluster
from corral.engines.engine import Endpoint
from corral.registry.attempt import Attempt
from corral.registry.database import Database
from corral.registry.leases import Leases
from corral.registry.quotas import require_gpus_within
from corral.registry.schema import attempts, now, servers, submissions
from corral.registry.server import Health, Server
from corral.spec.ids import MAX_LENGTH
from corral.spec.plan import Owner, Plan
from corral.spec.status import LIVE

_IS_LIVE = (submissions.c.attempt == attempts.c.token) & submissions.c.status.in_(LIVE)
_IN_USE = servers.c.id.in_(sa.select(attempts.c.server_id).join(submissions).where(_IS_LIVE))


class Servers:
    def __init__(self, database: Database, leases: Leases) -> None:
        self._database = database
        self._leases = leases

    def in_use(self) -> list[Server]:
        """Oldest first."""
        with self._database.reading() as connection:
            return _read(connection, _IN_USE)

    def get(self, server_id: str) -> Server:
        with self._database.reading() as connection:
            return _read(connection, servers.c.id == server_id)[0]

    def owners(self, server_ids: Collection[str]) -> dict[str, Owner]:
        with self._database.reading() as connection:
            found = _read(connection, servers.c.id.in_(server_ids))
        return {each.server_id: each.owner for each in found}

    def open_to(self, attempt: Attempt) -> list[Server]:
        with self._database.reading() as connection:
            return _open_to(connection, attempt)

    def join(self, attempt: Attempt, plan: Plan) -> Server:
        """The attempt's server: the one that it has, or one that suits it, or else a new one."""
        mine = attempts.c.token == attempt.owner.attempt
        with self._database.writing() as connection:
            if not (server_id := connection.scalar(sa.select(attempts.c.server_id).where(mine))):
                suitable = (each for each in _open_to(connection, attempt) if each.suits(plan))
                found = next(suitable, None)
                server_id = found.server_id if found else _add(connection, attempt, plan)
                shared = _what_users_share(connection, server_id) if found else {}
                connection.execute(
                    attempts.update().where(mine).values(server_id=server_id, **shared)
                )
                if attempt.is_by_developer:
                    cluster, submission = attempt.cluster.settings, attempt.submission
                    quota = cluster.policy.quota_of(submission.developer_uid)
                    require_gpus_within(connection, submission, cluster.name, quota)
        return self.get(server_id)

    def exclusive(self, server_id: str, deadline: Deadline) -> AbstractContextManager[Deadline]:
        """Be the only one who starts, resizes, restarts or stops it."""
        return self._leases.hold(
            f"server {server_id}", deadline, f"others to let go of {server_id}"
        )

    def is_being_changed(self, server_id: str) -> bool:
        return self._leases.holder(f"server {server_id}") == "alive"

    def save_endpoint(self, server_id: str, endpoint: Endpoint) -> None:
        self._note_on_users(server_id, endpoint=endpoint.model_dump(mode="json"))

    def save_specification(self, server_id: str, specification: str) -> None:
        self._note_on_users(server_id, specification=specification)

    def save_health(self, server_id: str, health: Health) -> None:
        with self._database.writing() as connection:
            this = servers.update().filter_by(id=server_id)
            connection.execute(this.values(health=health.model_dump(mode="json")))

    def _note_on_users(self, server_id: str, **values: object) -> None:
        with self._database.writing() as connection:
            connection.execute(attempts.update().filter_by(server_id=server_id).values(values))


def _open_to(connection: sa.Connection, attempt: Attempt) -> list[Server]:
    settings = attempt.snapshot.settings
    if _is_dedicated(attempt):
        return []
    nearby = sa.select(attempts.c.server_id).join(submissions).filter_by(cluster=settings.name)
    found = _read(connection, servers.c.id.in_(nearby.where(_IS_LIVE)))
    return [each for each in found if each.is_open_to(settings)]


def _is_dedicated(attempt: Attempt) -> bool:
    return attempt.submission.dedicated or not attempt.snapshot.settings.share_servers


def _add(connection: sa.Connection, attempt: Attempt, plan: Plan) -> str:
    owner = attempt.owner
    server_id, plan = (
        f"server-{owner.attempt[:10]}",
        plan.model_copy(update={"owner": _name(connection, owner)}),
    )
    connection.execute(
        servers.insert().values(
            id=server_id,
            first_attempt=owner.attempt,
            plan=plan.model_dump(mode="json"),
            replicas=open_cluster(attempt.snapshot.settings).replicas,
            is_dedicated=_is_dedicated(attempt),
        )
    )
    return server_id


def _name(connection: sa.Connection, owner: Owner) -> Owner:
    """Its submission's, unless others still use a server that an earlier attempt started."""
    earlier = sa.select(servers.c.id).join(attempts).filter_by(submission_id=owner.submission_id)
    users = attempts.alias()
    unreleased = sa.select(users.c.server_id).where(users.c.released_at.is_(None))
    if connection.scalar(earlier.where(servers.c.id.in_(unreleased))):
        name = f"{owner.submission_id[: MAX_LENGTH - 5]}_{owner.attempt[:4]}"
        return owner.model_copy(update={"submission_id": name})
    return owner


def _what_users_share(connection: sa.Connection, server_id: str) -> dict[str, object]:
    query = attempts.select().filter_by(server_id=server_id, released_at=None)
    user = connection.execute(query).all()[0]
    claim = {"gpus": user.gpus, "admitted_at": now()} if user.admitted_at else {}
    return {"endpoint": user.endpoint, "specification": user.specification, **claim}


def _read(connection: sa.Connection, where: sa.ColumnElement[bool]) -> list[Server]:
    first = attempts.alias()
    rows = connection.execute(
        sa.select(servers, *first.c["settings", "endpoint", "specification"])
        .join(first, first.c.token == servers.c.first_attempt)
        .where(where)
        .order_by(first.c.created_at)
    ).all()
    users = defaultdict(list)
    for user in connection.execute(
        sa.select(attempts.c.server_id, *submissions.c["id", "status", "last_used_at"])
        .join(submissions)
        .where(_IS_LIVE, attempts.c.server_id.in_([row.id for row in rows]))
        .order_by(attempts.c.created_at)
    ):
        users[user.server_id].append(user)
    return [_server(row, users[row.id]) for row in rows]


def _server(row: sa.Row[Any], users: Sequence[sa.Row[Any]]) -> Server:
    derived = {
        "server_id": row.id,
        "cluster": row.settings["settings"]["name"],
        "dedicated": row.is_dedicated,
        "health": row.health or {},
        "users": {user.id: user.status for user in users},
        "snapshot": row.settings,
        "address": row.endpoint,
        "used_at": max(filter(None, (user.last_used_at for user in users)), default=None),
    }
    return Server.read(row._asdict() | derived)
