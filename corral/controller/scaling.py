"""What an operator can ask of a deployed model's server: to scale, sleep, wake or restart."""

from collections.abc import Collection

from corral.basics.clock import Deadline
from corral.basics.errors import ConflictError, RefusedError
from corral.basics.remedies import Command, Remedy
from corral.clusters.factory import cards_in, open_cluster
from corral.controller.fleet import kept_awake
from corral.controller.waking import awake, wait_for
from corral.registry.attempt import AddSecrets, Attempt
from corral.registry.budget import resize
from corral.registry.places import adopt
from corral.registry.registry import Registry
from corral.registry.server import Server

MOST_REPLICAS = 100


def server_of(registry: Registry, attempt: Attempt) -> Server:
    name = attempt.owner.submission_id
    if attempt.status != "deployed" or not attempt.server_id:
        raise ConflictError(
            f"{name} is {attempt.status}, and only a deployed model has a server.",
            Remedy(Command("show", name), " says what became of it."),
        )
    return registry.servers.get(attempt.server_id)


def awake_server_of(registry: Registry, attempt: Attempt) -> Server:
    server = server_of(registry, attempt)
    if not server.replicas:
        message = f"{server.server_id} is asleep, so it has nothing to restart."
        raise ConflictError(message, "It starts afresh when it is next woken.")
    return server


def asked_bounds(
    replicas: int | None, least: int | None, most: int | None
) -> tuple[int | None, int | None]:
    if (replicas is None) == (least is None and most is None):
        raise RefusedError(
            "Give either the replicas, or their minimum and maximum.",
            "One bound is enough, and the other then stays as it is.",
        )
    return (least, most) if replicas is None else (replicas, replicas)


def bounds_for(server: Server, least: int | None, most: int | None) -> tuple[int | None, int]:
    """A bound that is not given stays, unless it must move to make way for the other."""
    if most is None:
        most = max(server.max_replicas, least or 0)
    if least is None and server.min_replicas is not None:
        least = min(server.min_replicas, most)
    if not 1 <= most <= MOST_REPLICAS:
        raise RefusedError(
            f"A server has 1 to {MOST_REPLICAS} replicas, not {most}.",
            "To free its GPUs, put it to sleep or deactivate it." if most < 1 else "Ask for fewer.",
        )
    if least is not None and not 0 <= least <= most:
        raise RefusedError(f"The minimum must be 0 to {most}, not {least}.", "Correct it.")
    return least, most


def claim_bounds(
    registry: Registry,
    attempt: Attempt,
    least: int | None,
    most: int | None,
    actor: str,
    *,
    dry_run: bool = False,
) -> Server:
    """Set the bounds, and bring the number of replicas within them. A rise must fit now."""
    server = server_of(registry, attempt)
    least, most = bounds_for(server, least, most)
    replicas = min(max(server.replicas, least or 0), most)
    if server.need.cards and replicas > len(server.slots) and not server.is_within_reach:
        replicas = server.replicas  # Only its own machine can tell, and its controller will.
    if server.state in ("starting", "ready"):
        cards = cards_in(open_cluster(server.snapshot.settings), server.owner.installation)
        cluster, reason = attempt.current_settings.settings, f"{actor} set {least or 0} to {most}"
        resize(
            registry.database, server.server_id, replicas, cluster, cards, reason, dry_run=dry_run
        )
    if not dry_run:
        registry.servers.save_bounds(server.server_id, least, most)
    return registry.servers.get(server.server_id)


def settle(
    registry: Registry, server: Server, add_secrets: AddSecrets, deadline: Deadline
) -> Server:
    """Wait until it has its replicas, each answering."""

    def is_done(it: Server) -> bool:
        return it.is_settled and it.replicas >= (it.min_replicas or 0)

    return wait_for(registry, server, is_done, add_secrets, deadline)


def wake(registry: Registry, attempt: Attempt, add_secrets: AddSecrets) -> Server:
    server_id = server_of(registry, attempt).server_id
    with awake(registry, attempt, add_secrets):
        return registry.servers.get(server_id)


def require_sleepable(registry: Registry, attempt: Attempt) -> Server:
    server, name = server_of(registry, attempt), attempt.owner.submission_id
    with registry.database.reading() as connection:
        kept = kept_awake(connection, [attempt.current_settings.settings])
    if attempt.is_judge:
        raise ConflictError(f"{name} is a judge.", "Corral stops it once it is idle.")
    if server.min_replicas or (server.min_replicas is None and server.server_id in kept):
        why = "has a minimum of replicas" if server.min_replicas else "serves a route or a pin"
        raise ConflictError(
            f"The server of {name} {why}, so it would be woken at once.",
            Remedy("Let it sleep with ", Command("scale to zero", name), " first."),
        )
    return server


def sleep(
    registry: Registry, attempt: Attempt, actor: str, add_secrets: AddSecrets, deadline: Deadline
) -> Server:
    """Wait until its replies in flight have ended and its GPUs are free."""
    server = adopt(registry, require_sleepable(registry, attempt))
    if not registry.replicas.sleep(server.server_id, f"{actor} asked"):
        message = f"A deploy, an evaluation or a command is using {server.server_id}."
        raise ConflictError(message, "Try again when that has ended.")

    def is_done(it: Server) -> bool:  # A request may wake it again at once.
        return not it.slots or it.replicas > 0

    return wait_for(registry, server, is_done, add_secrets, deadline)


def restart(
    registry: Registry,
    server: Server,
    reason: str,
    add_secrets: AddSecrets,
    deadline: Deadline,
    frozen: Collection[str] = (),
) -> Server:
    """Replace its `frozen` replicas, or else all: one at a time, the new one first if it fits."""
    server = adopt(registry, server)
    cluster, name = open_cluster(server.snapshot.settings), server.server_id
    listed = cluster.list_replicas(server.owner.installation, deadline, server.owner)
    running = [each.name for each in listed.get(server.owner, ())]
    if names := frozen or running or [each.replica for each in server.serving]:
        registry.replicas.replace(name, names, reason)
    if frozen:
        working = [each for each in server.serving if each.replica not in frozen]
        registry.replicas.note_serving(name, working, reason)
    return settle(registry, server, add_secrets, deadline)
