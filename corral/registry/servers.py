"""Which submissions use which server.

An attempt names its server, and uses it for as long as it is live. Only a server that has such a
user can be joined, and no attempt becomes live again. So whoever finds none may stop the server.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import sqlalchemy as sa

from corral.basics.clock import Deadline
from corral.clusters.cluster import OnOneMachine
from corral.clusters.factory import open_cluster
from corral.clusters.local.machine import this_machine
from corral.engines.engine import Endpoint
from corral.registry.attempt import Attempt
from corral.registry.database import Database
from corral.registry.leases import Leases
from corral.registry.quotas import require_gpus_within
from corral.registry.schema import attempts, now, servers, submissions
from corral.registry.server import Health, Server
from corral.registry.server_history import move
from corral.spec.ids import MAX_LENGTH
from corral.spec.placement import CPU, Slot, cards_of
from corral.spec.plan import AttemptRef, Plan
from corral.spec.status import LIVE

_IS_LIVE = (submissions.c.attempt == attempts.c.attempt_id) & submissions.c.status.in_(LIVE)
USED_SERVERS = sa.select(attempts.c.server_id).join(submissions).where(_IS_LIVE)
_IN_USE = servers.c.id.in_(USED_SERVERS)


class Servers:
    def __init__(self, database: Database, leases: Leases) -> None:
        self._database = database
        self._leases = leases

    def in_use(self, *where: sa.ColumnElement[bool]) -> list[Server]:
        """Oldest first."""
        with self._database.reading() as connection:
            return _read(connection, sa.and_(_IN_USE, *where))

    def is_in_use(self, server_id: str) -> bool:
        return bool(self._database.rows(USED_SERVERS.where(attempts.c.server_id == server_id)))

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

    @contextmanager
    def lock_cards(self, slots: Sequence[Slot], deadline: Deadline) -> Iterator[None]:
        """Be the only one who starts or stops a replica on these GPUs. An engine measures free
        memory as it starts, and fails if a neighbour changes that meanwhile."""
        with ExitStack() as held:
            for card in sorted(set(cards_of(slots)) - {CPU}):
                waiting_for = "another server on its GPU to start or stop"
                held.enter_context(self._leases.hold(f"card {card}", deadline, waiting_for))
            yield

    def is_locked(self, server_id: str) -> bool:
        return self._leases.holder(f"server {server_id}") == "alive"

    def mark_ready(self, server_id: str, address: Endpoint) -> None:
        """After its first start. The controller finds its replicas, and notes later starts."""
        with self._database.writing() as connection:
            row = connection.execute(servers.select().filter_by(id=server_id)).one()
            if row.address is None:
                seconds = (now() - row.changed_at).total_seconds()
                found = {"address": address.model_dump(mode="json"), "start_seconds": seconds}
                move(connection, server_id, "ready", "it has given a completion", **found)

    def save_bounds(self, server_id: str, least: int | None, most: int) -> None:
        self._note(server_id, min_replicas=least, max_replicas=most)

    def save_machine(self, server_id: str, machine: str) -> None:
        self._note(server_id, machine=machine)

    def save_specification(self, server_id: str, specification: str) -> None:
        self._note(server_id, specification=specification)

    def save_health(self, server_id: str, health: Health) -> None:
        self._note(server_id, health=health.model_dump(mode="json"))

    def _note(self, server_id: str, **values: object) -> None:
        self._database.write(servers.update().filter_by(id=server_id).values(values))


def release_share(connection: sa.Connection, attempt: Attempt) -> None:
    """End an attempt's share in its server. With the last share, the server is stopped."""
    unreleased = attempts.c.released_at.is_(None)
    releasing = attempts.update().filter_by(attempt_id=attempt.owner.attempt).where(unreleased)
    server_id = connection.scalar(
        releasing.values(released_at=now()).returning(attempts.c.server_id)
    )
    others = sa.select(attempts.c.attempt_id).filter_by(server_id=server_id).where(unreleased)
    if server_id and not connection.scalar(others):
        move(connection, server_id, "stopped", "its last submission has ended")


def _open_to(connection: sa.Connection, attempt: Attempt) -> list[Server]:
    if _is_dedicated(attempt):
        return []
    nearby = _read(connection, _IN_USE & (servers.c.cluster == attempt.cluster_name))
    settings = attempt.initial_settings.settings
    return [each for each in nearby if each.is_within_reach and each.is_open_to(settings)]


def _is_dedicated(attempt: Attempt) -> bool:
    return attempt.submission.dedicated or not attempt.initial_settings.settings.share_servers


def _add(connection: sa.Connection, attempt: Attempt, plan: Plan) -> str:
    server_id = f"server-{attempt.owner.attempt[:10]}"
    cluster = open_cluster(attempt.initial_settings.settings)
    plan = plan.for_server.replace(owner=_labels(connection, attempt.owner))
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
            changed_at=now(),
            machine=this_machine() if isinstance(cluster, OnOneMachine) else "",
            need=cluster.need(plan).model_dump(),
            replicas=cluster.replicas,
            max_replicas=cluster.replicas,
        )
    )
    return server_id


def _labels(connection: sa.Connection, owner: AttemptRef) -> AttemptRef:
    """A server is named after its first submission, unless an earlier one still has that name."""
    is_namesake = servers.c.plan["owner", "submission_id"].as_string() == owner.submission_id
    if connection.scalar(sa.select(servers.c.id).where(servers.c.state != "stopped", is_namesake)):
        name = f"{owner.submission_id[: MAX_LENGTH - 5]}_{owner.attempt[:4]}"
        return owner.replace(submission_id=name)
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
