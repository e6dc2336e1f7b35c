"""Commands on the running engines."""

from collections.abc import Callable
from typing import Annotated

from cyclopts import Parameter

from corral.basics.text_tables import Row, Section
from corral.controller import scaling
from corral.controller.cards import card_use, cards_section
from corral.controller.losses import notice_deaths
from corral.registry.registry import Registry
from corral.registry.schema import server_changes
from corral.registry.server import Server
from corral.registry.server_history import read_history
from corral.spec.ids import as_id
from corral.spec.settings.cluster import LOCAL
from corral_app.commands.options import Id, Json
from corral_app.hosting.prefect_server import connect
from corral_app.running import actor, failure_of
from corral_app.terminal import print_result


def servers(*, json: Json = False, registry: Registry) -> None:
    """List the model servers, with their state and users, and this machine's cards."""
    notice_deaths(registry)
    found = registry.servers.in_use()
    here = [each.snapshot.settings for each in found if each.machine and each.is_within_reach]
    cards = [] if json or (found and not here) else card_use(registry, [LOCAL, *here][-1])
    listed = _sections(found) if found else ["No server is running."]
    print_result(json, found, *listed, *cards_section(cards))


def history(
    name: Annotated[str, Parameter(name="id", help="A server's id, or a submission's.")],
    /,
    *,
    json: Json = False,
    registry: Registry,
) -> None:
    """Show when a server started, slept, woke, died or was scaled, and why."""
    is_server = name in registry.servers.owners([name])
    server_id = name if is_server else registry.attempt(as_id(name)).server_id
    changes = read_history(registry.database, server_changes.c.server_id == server_id)
    rows: list[Row] = [
        (f"{each.at:%Y-%m-%d %H:%M:%S}", each.kind, str(each.replicas), each.reason)
        for each in changes
    ]
    table = Section(str(server_id), ("UTC", "Change", "Replicas", "Why"), rows)
    print_result(json, changes, table if rows else "Its server has no history yet.")


def scale(
    submission_id: Id,
    /,
    *,
    replicas: int | None = None,
    least: Annotated[int | None, Parameter(name="--min")] = None,
    most: Annotated[int | None, Parameter(name="--max")] = None,
    json: Json = False,
    registry: Registry,
) -> None:
    """Bound the replicas of a deployed model's server. Between the bounds it follows the load.

    Args:
        replicas: A fixed number, which sets both bounds.
        least: The fewest. With 0 it may sleep, even on a route.
        most: The most.
    """
    server = scaling.server_of(registry, registry.attempt(submission_id))
    scaling.bounds_for(server, *scaling.asked_bounds(replicas, least, most))  # Before Prefect.
    connect()
    from flows import scale

    _run(lambda: scale.scale(submission_id, replicas, actor(), least, most), registry, server, json)


def sleep(submission_id: Id, /, *, json: Json = False, registry: Registry) -> None:
    """Free a model's GPUs, and keep its weights, scores and routes. A request wakes it."""
    server = scaling.require_sleepable(registry, registry.attempt(submission_id))
    connect()
    from flows import sleep

    _run(lambda: sleep.sleep(submission_id, actor()), registry, server, json)


def wake(submission_id: Id, /, *, json: Json = False, registry: Registry) -> None:
    """Start a sleeping model's server, and wait until it answers."""
    server = scaling.server_of(registry, registry.attempt(submission_id))
    connect()
    from flows import wake

    _run(lambda: wake.wake(submission_id, actor()), registry, server, json)


def restart(submission_id: Id, /, *, json: Json = False, registry: Registry) -> None:
    """Replace a model's replicas one at a time, each new one first if there is room."""
    server = scaling.awake_server_of(registry, registry.attempt(submission_id))
    connect()
    from flows import restart

    _run(lambda: restart.restart(submission_id, actor()), registry, server, json)


def _run(flow: Callable[[], object], registry: Registry, server: Server, json: bool) -> None:
    if failure := failure_of(flow):
        raise failure.to_error()
    server = registry.servers.get(server.server_id)
    print_result(json, server, *_sections([server]))


def _sections(found: list[Server]) -> list[Section]:
    rows: list[Row] = [
        (
            *(each.server_id, each.cluster, each.engine, each.state, replicas_of(each)),
            *(str(each.gpus), _health(each), ", ".join(each.users)),
        )
        for each in found
    ]
    notes = [f"{each.server_id}: {note}" for each in found if (note := _note(each))]
    headers = ("Server", "Cluster", "Engine", "State", "Replicas", "GPUs", "Health", "Submissions")
    return [Section("Servers", headers, rows, "\n".join(notes))]


def replicas_of(server: Server) -> str:
    is_fixed = server.max_replicas == (1 if server.min_replicas is None else server.min_replicas)
    bounds = "" if is_fixed else f" ({server.min_replicas or 0} to {server.max_replicas})"
    return f"{server.replicas}{bounds}"


def _health(server: Server) -> str:
    is_known = server.state == "ready" or server.health.state in ("down", "failing")
    return server.health.state if is_known else ""


def _note(server: Server) -> str:
    if not server.is_within_reach:
        return "It is on another machine, and this is what that last reported."
    return server.trouble.cause.message if server.trouble.cause else server.health.message
