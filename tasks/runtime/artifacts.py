"""Reports in Prefect's UI."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.sorting import ArtifactSort
from prefect.runtime import flow_run

from blocks.server import prefect_client
from corral.basics.errors import CorralError, Failure
from corral.basics.text_tables import Section, as_markdown
from corral.registry.presentation import CLEANUP_PENDING, full_report, models_section, status_of
from corral.registry.registry import Registry
from corral.routing.report import history_section, routes_sections
from corral.routing.service import RouteService
from corral.spec.plan import AttemptRef
from corral.spec.status import LIVE
from tasks.runtime.logs import log

_RECENT_VERSIONS = 10


def publish(key: str, description: str, sections: Iterable[Section], run_id: str = "") -> None:
    """Show sections as an artifact. A run has one for a key, so publishing again replaces it."""
    with _showing():
        _put(key, description, as_markdown(sections), UUID(run_id or flow_run.id))


def publish_report(registry: Registry, owner: AttemptRef, run_id: str = "") -> None:
    """All of a submission's runs publish under one key, whose newest version is its present."""
    try:
        record = registry.record(owner.submission_id)
        sections = full_report(record, registry.attempt(owner.submission_id))
        key, description = f"{owner.name}-report", f"The submission is {status_of(record)}."
        publish(key, description, sections, run_id)
        if record.status not in LIVE and not record.cleanup_pending:
            _conclude_earlier(key, description, as_markdown(sections))
    except Exception as error:  # This runs last, where an error would hide the run's own outcome.
        log.warning("The report is not shown in Prefect. %s", Failure.of(error).message)


def publish_models(registry: Registry) -> None:
    """In place, and tied to no run, so that it neither piles up nor is pruned with one."""
    with _showing():
        routes = RouteService(registry).routes().values()
        text = as_markdown([models_section(registry.records("deployed"), routes)])
        _put("models", "The deployed models.", text, None)


def publish_routes(registry: Registry) -> None:
    """In place, as `models` is. A canary's counts would be stale at once, so they are left out."""
    with _showing():
        found = [each.replace(progress=None) for each in RouteService(registry).records()]
        sections = [*routes_sections(found), *map(history_section, found)]
        text = as_markdown(sections) if found else "There is no route. `promote` makes one."
        _put("routes", "Each route, with its history.", text, None)


@contextmanager
def _showing() -> Iterator[None]:
    """The registry has the facts already, so failing to show them fails nothing."""
    try:
        yield
    except CorralError as error:
        log.warning("The report is not shown in Prefect. %s", error.message)


def _put(key: str, description: str, text: str, run: UUID | None) -> None:
    which = ArtifactFilter(key={"any_": [key]}, flow_run_id=run and {"any_": [run]})
    shown: dict[str, Any] = {"data": text, "description": description}
    with prefect_client() as client:
        found = client.read_artifacts(
            artifact_filter=which, sort=ArtifactSort.CREATED_DESC, limit=1
        )
        if not found:
            client.create_artifact(
                ArtifactCreate(type="markdown", key=key, flow_run_id=run, **shown)
            )
        elif (found[0].data, found[0].description) != (text, description):
            client.update_artifact(found[0].id, ArtifactUpdate(**shown))


def _conclude_earlier(key: str, description: str, text: str) -> None:
    """Runs that ended before their cleanup did would otherwise show it as pending for good."""
    which = ArtifactFilter(key={"any_": [key]})
    with prefect_client() as client:
        for each in client.read_artifacts(
            artifact_filter=which, sort=ArtifactSort.CREATED_DESC, limit=_RECENT_VERSIONS
        ):
            if CLEANUP_PENDING in (each.description or ""):
                client.update_artifact(each.id, ArtifactUpdate(data=text, description=description))
