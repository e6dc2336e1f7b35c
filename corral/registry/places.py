"""Recording which cluster an attempt is in, so that nothing of it is looked for in another."""

from corral.basics.clock import Deadline
from corral.basics.errors import noting
from corral.clusters.cluster import Pinnable
from corral.clusters.factory import open_cluster
from corral.registry.attempt import Attempt, SettingsSnapshot
from corral.registry.registry import Registry
from corral.registry.schema import attempts, servers
from corral.registry.server import Server


def serving_at_known_places(registry: Registry) -> list[Server]:
    """The deployed models' servers, less those of an earlier release that are yet to be found."""
    return [server for server in _serving(registry) if not _unpinned(server.snapshot)]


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
