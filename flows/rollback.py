"""Taking a route back."""

from prefect import flow

from corral.routing.report import in_a_sentence
from tasks.runtime.events import route_service_of
from tasks.runtime.logs import log
from tasks.runtime.run import open_flow


@flow(name="rollback", flow_run_name="rollback {route}")
def rollback(route: str, reason: str = "rollback requested", actor: str = "operator") -> None:
    """End a route's canary or, if it has none, go back to its previous model.

    Args:
        route: A route, as `corral routes` shows it.
        reason: Why, for the route's history.
        actor: Who is asking, for the route's history.
    """
    with open_flow() as registry:
        route_service = route_service_of(registry)
        route_service.roll_back(route, actor, reason)
        log.info("Rolled back. %s", in_a_sentence(route_service.record(route)))
