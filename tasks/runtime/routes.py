"""Telling Prefect of each change to a route, for automations to act on."""

from prefect.events import emit_event

from corral.registry.registry import Registry
from corral.registry.routes import RouteChange
from corral.routing.switchboard import Switchboard


def switchboard_of(registry: Registry) -> Switchboard:
    return Switchboard(registry, on_change=announce_route)


def announce_route(change: RouteChange) -> None:
    emit_event(
        event=f"corral.route.{change.kind}",
        resource={
            "prefect.resource.id": f"corral.route.{change.route}",
            "prefect.resource.name": change.route,
        },
        payload=change.model_dump(mode="json"),
    )
