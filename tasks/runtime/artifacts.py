"""Reports in Prefect's UI."""

from collections.abc import Iterable
from uuid import UUID

from prefect.client.schemas.actions import ArtifactCreate
from prefect.runtime import flow_run

from blocks.server import prefect_client
from corral.basics.errors import CorralError, Failure
from corral.basics.text_tables import Section, as_markdown
from corral.registry.presentation import full_report
from corral.registry.registry import Registry
from corral.spec.plan import Owner
from tasks.runtime.logs import log


def publish(key: str, description: str, sections: Iterable[Section], run_id: str = "") -> None:
    """The registry has the facts already, so failing to show them fails nothing."""
    artifact = ArtifactCreate(
        type="markdown",
        key=key,
        description=description,
        data=as_markdown(sections),
        flow_run_id=UUID(run_id or flow_run.id),
    )
    try:
        with prefect_client() as client:
            client.create_artifact(artifact)
    except CorralError as error:
        log.warning("The report is not shown in Prefect. %s", error.message)


def publish_report(registry: Registry, owner: Owner, run_id: str = "") -> None:
    """All of a submission's runs publish under one key, whose newest version is its present."""
    try:
        record = registry.record(owner.submission_id)
        sections = full_report(record, registry.attempt(owner.submission_id))
        publish(f"{owner.name}-report", f"The submission is {record.status}.", sections, run_id)
    except Exception as error:  # This runs last, where an error would hide the run's own outcome.
        log.warning("The report is not shown in Prefect. %s", Failure.of(error).message)
