"""Recording which cluster or machine a thing is in, so that it is not looked for in another."""

from corral.basics.clock import Deadline
from corral.basics.errors import noting
from corral.clusters.cluster import OnOneMachine, Pinnable
from corral.clusters.factory import open_cluster
from corral.clusters.local.machine import this_machine
from corral.registry.attempt import Attempt, SettingsSnapshot
from corral.registry.registry import Registry
from corral.registry.schema import attempts, servers
from corral.registry.server import Server


def pin_new(registry: Registry, attempt: Attempt, deadline: Deadline) -> None:
    """Before a deploy creates anything."""
    if attempt.endpoint:  # A repeat, whose server is already somewhere.
        pin_earlier(registry, attempt)
    elif cluster := _unpinned(attempt.initial_settings):
        _save(registry, attempt, cluster.identify(deadline))


def pin_earlier(registry: Registry, attempt: Attempt) -> None:
    """Find what an earlier release deployed. It raises rather than guess."""
    if cluster := _unpinned(attempt.initial_settings):
        assert attempt.server_id
        owner = registry.servers.get(attempt.server_id).owner
        _save(registry, attempt, cluster.locate(owner))


def adopt(registry: Registry, server: Server) -> Server:
    """Let it be controlled, if an earlier release started it and it can be found from here."""
    if server.machine is not None:
        return server
    cluster = open_cluster(server.snapshot.settings)
    if not isinstance(cluster, OnOneMachine):
        pin_earlier(registry, registry.attempt(next(iter(server.users))))
    elif cluster.has_started(server.owner):
        registry.servers.save_machine(server.server_id, this_machine())
    return registry.servers.get(server.server_id)


def adopt_local_servers(registry: Registry) -> None:
    for server in registry.servers.in_use(servers.c.machine.is_(None)):
        if not _unpinned(server.snapshot):
            adopt(registry, server)


def pin_earlier_servers(registry: Registry) -> list[str]:
    """Returns what was wrong with each that was not found."""
    problems: list[str] = []
    for server in _serving(registry):
        if _unpinned(server.snapshot):
            with noting(problems, f"{server.server_id} was left alone."):
                pin_earlier(registry, registry.attempt(next(iter(server.users))))
    return problems


def _serving(registry: Registry) -> list[Server]:
    return [server for server in registry.servers.in_use() if "deployed" in server.users.values()]


def _unpinned(snapshot: SettingsSnapshot) -> Pinnable | None:
    cluster = open_cluster(snapshot.settings)
    return cluster if isinstance(cluster, Pinnable) and not cluster.is_pinned else None


def _save(registry: Registry, attempt: Attempt, identity: str) -> None:
    """For the attempt, its server and all who share that."""
    sharing = attempts.c.attempt_id == attempt.owner.attempt
    if attempt.server_id:
        sharing |= attempts.c.server_id == attempt.server_id
    its_server = servers.c.id == attempt.server_id
    with registry.database.writing() as connection:
        for key, which in ((attempts.c.attempt_id, sharing), (servers.c.id, its_server)):
            table = key.table
            for row in connection.execute(table.select().where(which)).mappings().all():
                document = row["settings"]
                document["settings"]["kserve"]["namespace_uid"] = identity
                connection.execute(table.update().where(key == row[key]), {"settings": document})
        connection.execute(servers.update().where(its_server).values(machine=""))
