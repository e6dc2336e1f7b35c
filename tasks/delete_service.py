"""VLLMDeleter."""

from contextlib import suppress
from math import inf

from corral.basics.errors import TransientError
from corral.clusters.adapters import unload_adapter
from corral.clusters.cluster import Cluster
from corral.clusters.factory import open_cluster
from corral.controller.waking import uses_of
from corral.registry.attempt import Attempt
from corral.registry.places import pin_earlier
from corral.registry.server import Server
from tasks.runtime.logs import log
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, skipped, stage


@stage("VLLMDeleter", deadline="cleanup_seconds", retries=3, while_live=False)
def delete_service(run: Run, ended: Attempt) -> Done[Attempt]:
    """Stop this attempt's uploader, and its server if nobody else uses it. Wait until they go."""
    # Preflight never passed, or all is confirmed gone. So the cluster may not even exist.
    if not ended.server_id or run.read_server().state == "stopped":
        return skipped(ended, "no service to delete")
    pin_earlier(run.registry, ended)
    # No secrets, so no need of Prefect.
    cluster = open_cluster(run.read_attempt().initial_settings.settings)
    # The uploader goes first: left running, it would refill the store after the next stage.
    stopped = ["uploader"] if cluster.delete_uploader(ended.owner, run.deadline) else []
    server = run.read_server()
    if not server.users and server.machine and not server.is_within_reach:
        return skipped(ended, f"{server.server_id} is left to `reconcile` on its own machine")
    if not server.users:
        _drain(run, server, ended.policy.gateway.drain_seconds)
        servers = run.registry.servers
        with (
            servers.lock(server.server_id, run.deadline) as held,
            servers.lock_cards(server.slots, held),
        ):
            stopped += ["service"] if cluster.delete_service(server.owner, held) else []
    elif ended.endpoint and ended.endpoint.adapter:
        _remove_adapter(run, cluster, ended, server)
        stopped.append("adapter")
    if stopped:
        return Done(ended, f"stopped the {' and the '.join(stopped)}")
    in_use = server.users and f"others use {server.server_id}"
    return skipped(ended, in_use or "no service to delete")


def _remove_adapter(run: Run, cluster: Cluster, ended: Attempt, server: Server) -> None:
    """No reply is cut short. One that needed the adapter's files after they had gone would kill
    the server, which others go on using."""
    assert ended.endpoint
    while run.registry.leases.is_any_held(uses_of(ended)):
        run.deadline.sleep(0.2, "an evaluation or a command to stop using the adapter")
    name = ended.owner.submission_id
    run.registry.gateways.drain(server.server_id, inf, run.deadline, name)
    if server.machine and server.is_within_reach:  # In a pod, `fetch-adapters` does this.
        for replica in server.serving or [ended.endpoint]:
            with suppress(TransientError):  # Nothing of Corral's will ask for it again.
                unload_adapter(cluster, replica.replace(adapter=ended.endpoint.adapter))


def _drain(run: Run, server: Server, seconds: float) -> None:
    """Let its replies end, but leave half of the stage's time for stopping it."""
    if server.address is None:  # It was never ready, so no gateway knows of it.
        return
    gateways, name = run.registry.gateways, server.server_id
    seconds = min(seconds, run.deadline.remaining_seconds / 2)
    if count := sum(n for target, n in gateways.in_flight().items() if target.server_id == name):
        log.info("Waiting up to %.0f s for replies in flight: %d.", seconds, count)
    if count := gateways.drain(name, seconds, run.deadline):
        log.warning("Cutting replies in flight: %d. See policy.gateway.drain_seconds.", count)
