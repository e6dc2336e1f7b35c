"""/routes: which model answers under a lasting name."""

from fastapi import APIRouter, Response
from pydantic import Field

from corral.basics.values import Value
from corral.routing.service import RouteRecord, RouteService
from corral.spec.ids import SubmissionId
from corral_app.api.callers import Calling
from corral_app.api.dependencies import OpenRegistry
from tasks.runtime.events import route_service_of
from tasks.runtime.launch import launch

router = APIRouter(prefix="/routes", tags=["routes"])


class RouteRequest(Value):
    reason: str = Field("requested through the API", max_length=1000)


class Promotion(RouteRequest):
    submission_id: SubmissionId
    now: bool = False
    """Switch all traffic at once, with no qualification and no canary."""


@router.get("")
def list_routes(registry: OpenRegistry) -> list[RouteRecord]:
    return RouteService(registry).records()


@router.get("/{route}")
def show_route(route: str, registry: OpenRegistry) -> RouteRecord:
    return RouteService(registry).record(route)


@router.post("/{route}/promote")
def promote(
    route: str, body: Promotion, registry: OpenRegistry, caller: Calling, response: Response
) -> RouteRecord:
    """Give the route to a model: 200 if it has it now, or 202 once its tests are queued."""
    service = route_service_of(registry)
    if not service.promote(body.submission_id, route, caller.actor, body.reason, now=body.now):
        attempt = registry.attempt(body.submission_id)
        launch("canary/canary", attempt, route=route, reason=body.reason, actor=caller.actor)
        response.status_code = 202
    return service.record(route)


@router.post("/{route}/rollback")
def rollback(
    route: str, registry: OpenRegistry, caller: Calling, body: RouteRequest | None = None
) -> RouteRecord:
    """End a promotion that is under way, or else go back to the route's previous model."""
    route_service = route_service_of(registry)
    route_service.roll_back(route, caller.actor, (body or RouteRequest()).reason)
    return route_service.record(route)


@router.delete("/{route}", status_code=204)
def unroute(
    route: str, registry: OpenRegistry, caller: Calling, body: RouteRequest | None = None
) -> None:
    """Remove the route. Its models stay deployed."""
    route_service_of(registry).remove(route, caller.actor, (body or RouteRequest()).reason)
