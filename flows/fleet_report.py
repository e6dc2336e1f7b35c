"""The scheduled report for analysts."""

from typing import Annotated

from prefect import flow
from pydantic import Field

from corral.analytics import fleet
from tasks.runtime.artifacts import publish
from tasks.runtime.logs import log
from tasks.runtime.run import open_flow


@flow(name="fleet-report", flow_run_name="fleet-report")
def fleet_report(days: Annotated[int, Field(ge=1, le=3650)] = 28) -> None:
    """Publish the success rate, failure causes, stage times and GPU-hours by developer.

    Args:
        days: How far back to look.
    """
    with open_flow() as registry:
        publish("fleet-report", "How the fleet is doing.", fleet.fleet_report(registry, days))
        log.info("The artifact `fleet-report` has the last %d days.", days)
