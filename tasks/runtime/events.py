"""Telling Prefect of each change of status, route or server, for automations to act on."""

from contextlib import suppress
from functools import partial

from prefect.events import emit_event

from blocks.server import require_answer
from corral.basics.errors import CorralError
from corral.basics.values import Value
from corral.registry.clusters import ClusterProblem
from corral.registry.registry import Registry
from corral.registry.routes import RouteChange
from corral.registry.server_history import announce_news
from corral.routing.service import RouteService
from corral.spec.status import StatusChange
from tasks.runtime.artifacts import publish_models, publish_routes


def route_service_of(registry: Registry) -> RouteService:
    return RouteService(registry, on_change=partial(announce_route, registry))


def announce_status(submission_id: str, change: StatusChange) -> None:
    _emit("submission", submission_id, change.status, change)


def announce_servers(registry: Registry) -> None:
    """Each change that no process has announced yet. One may have made it without Prefect."""
    with suppress(CorralError):
        announce_news(registry.database, lambda it: _emit("server", it.server_id, it.kind, it))


def announce_route(registry: Registry, change: RouteChange) -> None:
    _emit("route", change.route, change.kind, change)
    with suppress(CorralError):
        require_answer()
        publish_models(registry)
        publish_routes(registry)


def announce_invalid(problem: ClusterProblem) -> None:
    _emit("cluster", problem.cluster, "invalid", problem)


def _emit(noun: str, name: str, what: str, change: Value) -> None:
    emit_event(
        event=f"corral.{noun}.{what}",
        resource={"prefect.resource.id": f"corral.{noun}.{name}", "prefect.resource.name": name},
        payload=change.model_dump(mode="json"),
    )
