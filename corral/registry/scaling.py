"""Changing the number of a server's replicas, in place and within the budget."""

from corral.basics.clock import Deadline
from corral.basics.errors import ConflictError, CorralError, RefusedError
from corral.basics.remedies import Command, Remedy
from corral.clusters.cluster import Scalable
from corral.clusters.factory import open_cluster
from corral.registry.attempt import Attempt
from corral.registry.budget import resize
from corral.registry.registry import Registry
from corral.registry.server import Server


def require_scalable(registry: Registry, attempt: Attempt, replicas: int) -> Server:
    """Whatever the budget, which only a flow knows as it is saved now."""
    name, settings = attempt.owner.submission_id, attempt.initial_settings.settings
    if attempt.status != "deployed" or not attempt.server_id:
        raise ConflictError(
            f"{name} is {attempt.status}, and only a deployed model's server can be scaled.",
            Remedy(Command("show", name), " says what became of it."),
        )
    cluster = open_cluster(settings)
    most = cluster.most_replicas if isinstance(cluster, Scalable) else 1
    if not 1 <= replicas <= most:
        allowed = "one replica" if most == 1 else f"1 to {most} replicas"
        raise RefusedError(
            f"A server on a {settings.kind} cluster has {allowed}, not {replicas}.",
            "To stop it, deactivate its submissions." if replicas < 1 else "Ask for fewer.",
        )
    return registry.servers.get(attempt.server_id)


def scale(registry: Registry, attempt: Attempt, replicas: int, deadline: Deadline) -> Server:
    """Resize a server. Wherever this stops, the budget counts no fewer GPUs than it has."""
    server_id = require_scalable(registry, attempt, replicas).server_id
    database, cluster = registry.database, attempt.current_settings.settings
    with registry.servers.lock(server_id, deadline) as held:
        server = registry.servers.get(server_id)
        resize(database, server_id, max(replicas, server.replicas), cluster)
        try:
            if isinstance(host := open_cluster(server.snapshot.settings), Scalable):
                host.scale(server.owner, replicas, held)
        except CorralError as error:
            if error.kind != "transient":  # Or else it may have been done, and its answer lost.
                resize(database, server_id, server.replicas, cluster)
            raise
        resize(database, server_id, replicas, cluster)
    return registry.servers.get(server_id)
