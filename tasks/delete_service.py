"""VLLMDeleter."""

from prefect.client.schemas.objects import State

from corral.clusters.cluster import open_cluster
from tasks.runtime.stage import StageRun, skipped, stage


@stage("VLLMDeleter", deadline="cleanup_seconds", retries=3, while_live=False)
def delete_service(run: StageRun) -> State[None] | None:
    """Stop this attempt's uploader and then its service, and wait until both are gone."""
    if run.attempt.plan is None:  # Preflight never passed, so the cluster may not even exist.
        return skipped("no service to delete")
    cluster = open_cluster(run.snapshot.settings)  # With no secrets, so with no need of Prefect.
    # The uploader goes first: left running, it would refill the store after the next stage.
    stopped = {
        "uploader": cluster.delete_uploader(run.owner, run.deadline),
        "service": cluster.delete_service(run.owner, run.deadline),
    }
    if not any(stopped.values()):
        return skipped("no service to delete")
    run.summary = f"stopped the {' and the '.join(name for name in stopped if stopped[name])}"
    return None
