"""Telling Prefect of each change to a route, for automations and for the artifact `models`."""

from contextlib import suppress
from functools import partial

from prefect.events import emit_event

from blocks.server import require_answer
from corral.basics.errors import CorralError
from corral.registry.registry import Registry
from corral.registry.routes import RouteChange
from corral.routing.service import RouteService
from tasks.runtime.artifacts import publish_models


def switchboard_of(registry: Registry) -> RouteService:
    return RouteService(registry, on_change=partial(announce_route, registry))


def announce_route(registry: Registry, change: RouteChange) -> None:
    emit_event(
        event=f"corral.route.{change.kind}",
        resource={
            "prefect.resource.id": f"corral.route.{change.route}",
            "prefect.resource.name": change.route,
        },
        payload=change.model_dump(mode="json"),
    )
    with suppress(CorralError):
        require_answer()
        publish_models(registry)
