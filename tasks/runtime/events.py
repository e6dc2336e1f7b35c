"""A Prefect event for each change of status, for automations to act on."""

from prefect.events import emit_event

from corral.registry.lifecycle import Lifecycle
from corral.registry.registry import Registry
from corral.spec.status import StatusChange


def lifecycle_of(registry: Registry) -> Lifecycle:
    return Lifecycle(registry, on_change=_announce)


def _announce(submission_id: str, change: StatusChange) -> None:
    emit_event(
        event=f"corral.submission.{change.status}",
        resource={
            "prefect.resource.id": f"corral.submission.{submission_id}",
            "prefect.resource.name": submission_id,
        },
        payload=change.model_dump(mode="json"),
    )
