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
from corral.basics.errors import ConflictError
from corral.clusters.factory import open_cluster
from corral.engines.engine import Endpoint
from corral.registry.attempt import Attempt
from corral.registry.database import Database
from corral.registry.leases import Leases
from corral.registry.quotas import require_gpus_within
from corral.registry.schema import attempts, now, servers, submissions
from corral.registry.server import CHANGES, Health, Server, State
from corral.spec.ids import MAX_LENGTH
from corral.spec.plan import AttemptRef, Plan
from corral.spec.status import LIVE

_IS_LIVE = (submissions.c.attempt == attempts.c.attempt_id) & submissions.c.status.in_(LIVE)
USED_SERVERS = sa.select(attempts.c.server_id).join(submissions).where(_IS_LIVE)
_IN_USE = servers.c.id.in_(USED_SERVERS)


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

    def owners(self, server_ids: Collection[str]) -> dict[str, AttemptRef]:
        with self._database.reading() as connection:
            found = _read(connection, servers.c.id.in_(server_ids))
        return {each.server_id: each.owner for each in found}

    def open_to(self, attempt: Attempt) -> list[Server]:
        with self._database.reading() as connection:
            return _open_to(connection, attempt)

    def join(self, attempt: Attempt, plan: Plan) -> Server:
        """The attempt's server: the one that it has, or one that suits it, or else a new one."""
        mine = attempts.c.attempt_id == attempt.owner.attempt
        with self._database.writing() as connection:
            if not (server_id := connection.scalar(sa.select(attempts.c.server_id).where(mine))):
                suitable = (each for each in _open_to(connection, attempt) if each.suits(plan))
                found = next(suitable, None)
                server_id = found.server_id if found else _add(connection, attempt, plan)
                joining = attempts.update().values(server_id=server_id, joined_at=now())
                connection.execute(joining.where(mine))
                if attempt.is_by_developer:
                    cluster, submission = attempt.current_settings.settings, attempt.submission
                    quota = cluster.policy.quota_of(submission.developer_uid)
                    require_gpus_within(connection, submission, cluster.name, quota)
        return self.get(server_id)

    def lock(self, server_id: str, deadline: Deadline) -> AbstractContextManager[Deadline]:
        """Be the only one who starts, resizes, restarts or stops it."""
        return self._leases.hold(
            f"server {server_id}", deadline, f"others to let go of {server_id}"
        )

    def is_locked(self, server_id: str) -> bool:
        return self._leases.holder(f"server {server_id}") == "alive"

    def mark_ready(self, server_id: str, address: Endpoint) -> None:
        with self._database.writing() as connection:
            move(connection, server_id, "ready", address=address.model_dump(mode="json"))

    def save_specification(self, server_id: str, specification: str) -> None:
        self._note(server_id, specification=specification)

    def save_health(self, server_id: str, health: Health) -> None:
        self._note(server_id, health=health.model_dump(mode="json"))

    def _note(self, server_id: str, **values: object) -> None:
        self._database.write(servers.update().filter_by(id=server_id).values(values))


def move(connection: sa.Connection, server_id: str, to: State, **values: object) -> None:
    """Change a server's state, if CHANGES allows it. Nothing else writes the state."""
    state = connection.execute(sa.select(servers.c.state).filter_by(id=server_id)).scalar_one()
    if to not in CHANGES[state]:
        raise ConflictError(f"{server_id} is {state}, so it cannot become {to}.")
    connection.execute(servers.update().filter_by(id=server_id).values(state=to, **values))


def release_share(connection: sa.Connection, attempt: Attempt) -> None:
    """End an attempt's share in its server. With the last share, the server is stopped."""
    unreleased = attempts.c.released_at.is_(None)
    releasing = attempts.update().filter_by(attempt_id=attempt.owner.attempt).where(unreleased)
    server_id = connection.scalar(
        releasing.values(released_at=now()).returning(attempts.c.server_id)
    )
    others = sa.select(attempts.c.attempt_id).filter_by(server_id=server_id).where(unreleased)
    if server_id and not connection.scalar(others):
        move(connection, server_id, "stopped")


def _open_to(connection: sa.Connection, attempt: Attempt) -> list[Server]:
    if _is_dedicated(attempt):
        return []
    nearby = _read(connection, _IN_USE & (servers.c.cluster == attempt.cluster_name))
    return [each for each in nearby if each.is_open_to(attempt.initial_settings.settings)]


def _is_dedicated(attempt: Attempt) -> bool:
    return attempt.submission.dedicated or not attempt.initial_settings.settings.share_servers


def _add(connection: sa.Connection, attempt: Attempt, plan: Plan) -> str:
    server_id = f"server-{attempt.owner.attempt[:10]}"
    plan = plan.model_copy(update={"owner": _labels(connection, attempt.owner)})
    connection.execute(
        servers.insert().values(
            id=server_id,
            created_at=attempt.created_at,
            cluster=attempt.cluster_name,
            settings=attempt.initial_settings.model_dump(mode="json"),
            plan=plan.model_dump(mode="json"),
            is_dedicated=_is_dedicated(attempt),
            is_judge=attempt.is_judge,
            state="wanted",
            replicas=open_cluster(attempt.initial_settings.settings).replicas,
        )
    )
    return server_id


def _labels(connection: sa.Connection, owner: AttemptRef) -> AttemptRef:
    """A server is named after its first submission, unless an earlier one still has that name."""
    is_namesake = servers.c.plan["owner", "submission_id"].as_string() == owner.submission_id
    if connection.scalar(sa.select(servers.c.id).where(servers.c.state != "stopped", is_namesake)):
        name = f"{owner.submission_id[: MAX_LENGTH - 5]}_{owner.attempt[:4]}"
        return owner.model_copy(update={"submission_id": name})
    return owner


def _read(connection: sa.Connection, where: sa.ColumnElement[bool]) -> list[Server]:
    rows = connection.execute(servers.select().where(where).order_by(servers.c.created_at)).all()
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
        "dedicated": row.is_dedicated,
        "health": row.health or {},
        "users": {user.id: user.status for user in users},
        "snapshot": row.settings,
        "used_at": max(filter(None, (user.last_used_at for user in users)), default=None),
    }
    return Server.read(row._asdict() | derived)
