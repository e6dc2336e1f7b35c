"""Showing the routes in Prefect's UI."""

from prefect import flow

from corral.routing.report import history_section, routes_sections
from corral.routing.service import RouteService
from tasks.runtime.artifacts import publish
from tasks.runtime.logs import log
from tasks.runtime.run import open_flow


@flow(name="routes", flow_run_name="routes")
def routes() -> None:
    """Publish each route's models and history as the artifact `routes`."""
    with open_flow() as registry:
        if found := RouteService(registry).records():
            sections = [*routes_sections(found), *map(history_section, found)]
            publish("routes", "Each route, with its history.", sections)
        else:
            log.info("There is no route yet. The deployment `promote` makes one.")
