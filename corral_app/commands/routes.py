"""Commands that decide which model answers on a route."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from corral.controller.scaling import wake
from corral.registry.registry import Registry
from corral.registry.routes import RouteChange
from corral.routing.report import history_section, routes_sections
from corral.routing.service import RouteService
from corral_app.commands.options import Id, Json
from corral_app.hosting.prefect_server import connect, connect_if_possible, flush
from corral_app.running import actor, failure_of, with_secrets
from corral_app.terminal import err, print_result, printable

Name = Annotated[str, Parameter(help="A route, as `corral routes` shows it.")]
Reason = Annotated[str, Parameter(help="Why, for the route's history.")]


def promote(
    submission_id: Id,
    /,
    *,
    to: Annotated[str, Parameter(help="The route: a name that apps keep asking for.")],
    now: Annotated[bool, Parameter(help="Switch at once.", show_default=False)] = False,
    reason: Reason = "promotion requested",
    json: Json = False,
    registry: Registry,
) -> int:
    """Give a route to a deployed model, through a canary unless the route is new."""
    route_service, failure = RouteService(registry, partial(_announce, registry)), None
    if not route_service.promote(submission_id, to, actor(), reason, now=now):
        connect()
        from flows.canary import canary

        failure = failure_of(lambda: canary(submission_id, to, reason, actor()))
    _show(route_service, to, json)
    if failure:
        err.print(f"\n{printable(str(failure))}", style="red", soft_wrap=True)
    return 1 if failure else 0


def rollback(
    route: Name, /, *, reason: Reason = "rollback requested", json: Json = False, registry: Registry
) -> None:
    """End a route's canary or, if it has none, go back to its previous model."""
    route_service = RouteService(registry, partial(_announce, registry))
    route_service.roll_back(route, actor(), reason)
    _wake_stable(route_service, route)
    _show(route_service, route, json)


def routes(route: Name | None = None, /, *, json: Json = False, registry: Registry) -> None:
    """List the routes, or show one with its history."""
    route_service = RouteService(registry)
    if route:
        return _show(route_service, route, json)
    found = route_service.records()
    none = "There is no route yet. Make one: corral promote ID --to NAME"
    return print_result(json, found, *routes_sections(found) if found else [none])


def unroute(
    route: Name, /, *, reason: Reason = "removal requested", json: Json = False, registry: Registry
) -> None:
    """Remove a route. Its models stay deployed, and apps that ask for it get a 404."""
    route_service = RouteService(registry, partial(_announce, registry))
    last = route_service.record(route)
    route_service.remove(route, actor(), reason)
    print_result(json, last, f"The route {route} is gone.")


def _wake_stable(route_service: RouteService, route: str) -> None:
    """The route has switched already, and gateways hold its requests meanwhile."""
    registry, stable = route_service.registry, route_service.record(route).stable
    if stable and registry.record(stable).server_state != "ready":
        wake(registry, registry.attempt(stable), with_secrets)


def _show(route_service: RouteService, name: str, json: bool) -> None:
    route = route_service.record(name)
    print_result(json, route, *routes_sections([route]), history_section(route))


def _announce(registry: Registry, change: RouteChange) -> None:
    """After the change, so that a rollback never waits for Prefect."""
    if connect_if_possible():
        from tasks.runtime.events import announce_route

        announce_route(registry, change)
        flush()
