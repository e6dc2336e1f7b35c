"""Showing the routes in Prefect's UI."""

from prefect import flow

from corral.routing.report import in_a_sentence
from corral.routing.service import RouteService
from tasks.runtime.artifacts import publish_routes
from tasks.runtime.logs import log
from tasks.runtime.run import open_flow


@flow(name="routes", flow_run_name="routes")
def routes() -> None:
    """Log each route's models. The artifact `routes` has their history too."""
    with open_flow() as registry:
        publish_routes(registry)
        for route in (found := RouteService(registry).records()):
            log.info("%s %s", in_a_sentence(route), route.progress or "")
        if not found:
            log.info("There is no route yet. The deployment `promote` makes one.")
