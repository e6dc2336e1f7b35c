"""The running engines."""

from fastapi import APIRouter
from pydantic import Field

from corral.basics.values import Value
from corral.controller import scaling
from corral.controller.losses import notice_deaths
from corral.registry.server import Server
from corral.spec.ids import SubmissionId
from corral_app.api.callers import Calling
from corral_app.api.dependencies import OpenRegistry
from tasks.runtime.launch import launch
from tasks.runtime.policies import follow_saved

router = APIRouter(tags=["servers"])


class Size(Value):
    """Either `replicas`, or one or both of the bounds."""

    replicas: int | None = Field(None, strict=True)
    min_replicas: int | None = Field(None, strict=True)
    max_replicas: int | None = Field(None, strict=True)


@router.get("/servers")
def list_servers(registry: OpenRegistry) -> list[Server]:
    """With their state, their health and the submissions that share each, oldest first."""
    notice_deaths(registry)
    return registry.servers.in_use()


@router.post("/models/{submission_id}/scale", status_code=202)
def scale(
    submission_id: SubmissionId, size: Size, registry: OpenRegistry, caller: Calling
) -> Server:
    """Queue the resizing of this model's server, which is returned as it is until then."""
    bounds = scaling.asked_bounds(size.replicas, size.min_replicas, size.max_replicas)
    follow_saved(registry, [registry.attempt(submission_id).cluster_name])
    attempt = registry.attempt(submission_id)
    server = scaling.claim_bounds(registry, attempt, *bounds, caller.actor, dry_run=True)
    launch("scale/scale", attempt, **size.model_dump(exclude_none=True), actor=caller.actor)
    return server


@router.post("/models/{submission_id}/sleep", status_code=202)
def sleep(submission_id: SubmissionId, registry: OpenRegistry, caller: Calling) -> Server:
    """Queue the freeing of this model's GPUs. A request wakes it."""
    server = scaling.require_sleepable(registry, attempt := registry.attempt(submission_id))
    launch("sleep/sleep", attempt, actor=caller.actor)
    return server


@router.post("/models/{submission_id}/wake", status_code=202)
def wake(submission_id: SubmissionId, registry: OpenRegistry, caller: Calling) -> Server:
    """Queue the start of this model's sleeping server."""
    server = scaling.server_of(registry, attempt := registry.attempt(submission_id))
    launch("wake/wake", attempt, actor=caller.actor)
    return server


@router.post("/models/{submission_id}/restart", status_code=202)
def restart(submission_id: SubmissionId, registry: OpenRegistry, caller: Calling) -> Server:
    """Queue the replacement of this model's replicas, one at a time."""
    server = scaling.awake_server_of(registry, attempt := registry.attempt(submission_id))
    launch("restart/restart", attempt, actor=caller.actor)
    return server
