"""Reports in Prefect's UI."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.objects import Artifact
from prefect.client.schemas.sorting import ArtifactSort
from prefect.runtime import flow_run

from blocks.server import prefect_client
from corral.basics.errors import CorralError, Failure
from corral.basics.text_tables import Section, as_markdown
from corral.registry.presentation import full_report, models_section
from corral.registry.registry import Registry
from corral.spec.plan import AttemptRef
from tasks.runtime.logs import log

MODELS = "models"


def publish(key: str, description: str, sections: Iterable[Section], run_id: str = "") -> None:
    """Show sections as an artifact. A run has one for a key, so publishing again replaces it."""
    text, run = as_markdown(sections), UUID(run_id or flow_run.id)
    with _showing() as client:
        if earlier := _newest(client, key, flow_run_id={"any_": [run]}):
            client.update_artifact(earlier.id, ArtifactUpdate(data=text, description=description))
        else:
            _create(client, key, description, text, run)


def publish_report(registry: Registry, owner: AttemptRef, run_id: str = "") -> None:
    """All of a submission's runs publish under one key, whose newest version is its present."""
    try:
        record = registry.record(owner.submission_id)
        sections = full_report(record, registry.attempt(owner.submission_id))
        publish(f"{owner.name}-report", f"The submission is {record.status}.", sections, run_id)
    except Exception as error:  # This runs last, where an error would hide the run's own outcome.
        log.warning("The report is not shown in Prefect. %s", Failure.of(error).message)


def publish_models(registry: Registry) -> None:
    """In place, and tied to no run, so that it neither piles up nor is pruned with one."""
    with _showing() as client:
        text = as_markdown([models_section(registry.records("deployed"))])
        if not (earlier := _newest(client, MODELS)):
            _create(client, MODELS, "The deployed models.", text, None)
        elif earlier.data != text:
            client.update_artifact(earlier.id, ArtifactUpdate(data=text))


@contextmanager
def _showing() -> Iterator[SyncPrefectClient]:
    """The registry has the facts already, so failing to show them fails nothing."""
    try:
        with prefect_client() as client:
            yield client
    except CorralError as error:
        log.warning("The report is not shown in Prefect. %s", error.message)


def _newest(client: SyncPrefectClient, key: str, **more: object) -> Artifact | None:
    which = ArtifactFilter.model_validate({"key": {"any_": [key]}, **more})
    found = client.read_artifacts(artifact_filter=which, sort=ArtifactSort.CREATED_DESC, limit=1)
    return found[0] if found else None


def _create(
    client: SyncPrefectClient, key: str, description: str, text: str, run: UUID | None
) -> None:
    client.create_artifact(
        ArtifactCreate(
            type="markdown", key=key, description=description, data=text, flow_run_id=run
        )
    )
