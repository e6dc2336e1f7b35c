"""The running engines."""

from fastapi import APIRouter
from pydantic import Field

from corral.basics.values import Value
from corral.registry.budget import resize
from corral.registry.scaling import require_scalable
from corral.registry.server import Server
from corral.spec.ids import SubmissionId
from corral_app.api.callers import Calling
from corral_app.api.dependencies import OpenRegistry
from tasks.runtime.launch import launch
from tasks.runtime.policies import follow_saved

router = APIRouter(tags=["servers"])


class Size(Value):
    replicas: int = Field(strict=True)


@router.get("/servers")
def list_servers(registry: OpenRegistry) -> list[Server]:
    """With their health and the submissions that share each, oldest first."""
    return registry.servers.in_use()


@router.post("/models/{submission_id}/scale", status_code=202)
def scale(
    submission_id: SubmissionId, size: Size, registry: OpenRegistry, caller: Calling
) -> Server:
    """Queue the resizing of this model's server, which is returned as it is until then."""
    follow_saved(registry, [registry.attempt(submission_id).cluster_name])
    attempt = registry.attempt(submission_id)
    server = require_scalable(registry, attempt, size.replicas)
    cluster = attempt.current_settings.settings
    resize(registry.database, server.server_id, size.replicas, cluster, dry_run=True)
    launch("scale/scale", attempt, replicas=size.replicas, actor=caller.actor)
    return server
