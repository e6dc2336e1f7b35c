"""VLLMDeleter."""

from corral.clusters.cluster import open_cluster
from corral.registry.attempt import Attempt
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, skipped, stage


@stage("VLLMDeleter", deadline="cleanup_seconds", retries=3, while_live=False)
def delete_service(run: Run, ended: Attempt) -> Done[Attempt]:
    """Stop this attempt's uploader and then its service, and wait until both are gone."""
    if ended.plan is None:  # Preflight never passed, so the cluster may not even exist.
        return skipped(ended, "no service to delete")
    cluster = open_cluster(ended.snapshot.settings)  # With no secrets, so with no need of Prefect.
    # The uploader goes first: left running, it would refill the store after the next stage.
    stopped = {
        "uploader": cluster.delete_uploader(ended.owner, run.deadline),
        "service": cluster.delete_service(ended.owner, run.deadline),
    }
    if not any(stopped.values()):
        return skipped(ended, "no service to delete")
    return Done(ended, f"stopped the {' and the '.join(name for name in stopped if stopped[name])}")
