"""Commands that decide which model answers on a route."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from corral.basics.text_tables import Section
from corral.qualification.kept import latest_qualification
from corral.qualification.presentation import brief_sections
from corral.registry.registry import Registry
from corral.registry.routes import RouteChange
from corral.routing.report import history_section, routes_sections
from corral.routing.service import RouteRecord, RouteService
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
    now: Annotated[bool, Parameter(help="Switch at once, untested.", show_default=False)] = False,
    reason: Reason = "promotion requested",
    json: Json = False,
    registry: Registry,
) -> int:
    """Give a route to a deployed model, once it qualifies and passes a canary."""
    route_service, failure = RouteService(registry, partial(_announce, registry)), None
    if route_service.promote(submission_id, to, actor(), reason, now=now):
        route_service.wake_stable(to, with_secrets)
    else:
        connect()
        from flows.canary import canary

        failure = failure_of(lambda: canary(submission_id, to, reason, actor()))
    route, qualification = route_service.record(to), []
    last = route.history[-1]
    if failure and last.qualification and last.reason == failure.message:
        qualification = brief_sections(latest_qualification(registry, submission_id))
    _show(route, json, *qualification)
    if failure:
        err.print(f"\n{printable(str(failure))}", style="red", soft_wrap=True)
    return 1 if failure else 0


def rollback(
    route: Name, /, *, reason: Reason = "rollback requested", json: Json = False, registry: Registry
) -> None:
    """End a promotion that is under way, or else go back to its previous model."""
    route_service = RouteService(registry, partial(_announce, registry))
    route_service.roll_back(route, actor(), reason)
    route_service.wake_stable(route, with_secrets)
    _show(route_service.record(route), json)


def routes(route: Name | None = None, /, *, json: Json = False, registry: Registry) -> None:
    """List the routes, or show one with its history."""
    route_service = RouteService(registry)
    if route:
        return _show(route_service.record(route), json)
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


def _show(route: RouteRecord, json: bool, *first: Section) -> None:
    print_result(json, route, *first, *routes_sections([route]), history_section(route))


def _announce(registry: Registry, change: RouteChange) -> None:
    """After the change, so that a rollback never waits for Prefect."""
    if connect_if_possible():
        from tasks.runtime.events import announce_route

        announce_route(registry, change)
        flush()
