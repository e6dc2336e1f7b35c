"""Noticing that a replica which was serving has gone."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import psutil

from corral.basics.clock import Deadline
from corral.basics.errors import CorralError, CrashedError, Failure
from corral.clusters.cluster import Cluster, Replica
from corral.clusters.factory import open_cluster
from corral.clusters.local.machine import this_machine
from corral.registry.places import adopt_local_servers
from corral.registry.registry import Registry
from corral.registry.schema import now, servers
from corral.registry.server import Server


def note_losses(
    registry: Registry, server: Server, cluster: Cluster, found: Sequence[Replica]
) -> bool:
    """`found` must have been listed after `server` was read. False if nothing is lost."""
    ready = {each.name: each.url for each in found if each.is_ready}
    left = [
        each
        for each in server.serving
        if each.replica in ready and (ready[each.replica] == each.url or not each.is_direct)
    ]
    is_whole = len(left) == len(server.serving) and ready
    if server.state != "ready" or is_whole:
        return False
    cause, since = _cause(server, cluster)
    delay_seconds = registry.clusters.policies()[server.cluster].retry_delay_seconds
    registry.replicas.note_loss(server.server_id, server.serving, left, cause, since, delay_seconds)
    for name in server.users:
        registry.journal.write(name, "WARNING", f"{server.server_id}: {cause}")
    return True


def notice_deaths(registry: Registry) -> None:
    """Make the registry true of this machine's servers, though no controller may be running."""
    with suppress(CorralError):  # It must not keep anyone from reading, as on a full disk.
        adopt_local_servers(registry)
        here = servers.c.machine == this_machine(), servers.c.state == "ready"
        if running := registry.servers.in_use(*here):
            cluster = open_cluster(running[0].snapshot.settings)
            found = cluster.list_replicas(registry.installation, Deadline())
            for server in running:
                its_cluster = open_cluster(server.snapshot.settings)
                note_losses(registry, server, its_cluster, found.get(server.owner, ()))


def _cause(server: Server, cluster: Cluster) -> tuple[Failure, datetime]:
    """With the time of the loss. After a reboot, that is when the server was last seen to work."""
    seen_at = max(filter(None, (server.changed_at, server.used_at, server.health.checked_at)))
    if not server.machine:
        return Failure(kind="transient", message="A pod is no longer ready."), now()
    if seen_at < datetime.fromtimestamp(psutil.boot_time(), UTC):
        return Failure(kind="transient", message="The machine was restarted."), seen_at
    try:
        cluster.require_startable(server.plan, Deadline())
    except CrashedError as error:
        return Failure.of(error), now()
    death = CrashedError("The model server has died.", details=cluster.log_tail(server.owner))
    return Failure.of(death), now()
