"""VLLMModelDeleter."""

from prefect.client.schemas.objects import State

from blocks.saved import with_secrets
from corral.registry.attempt import Attempt
from corral.registry.release import release_weights
from corral.spec.settings.cluster import ClusterSettings
from tasks.runtime.stage import StageRun, skipped, stage


@stage("VLLMModelDeleter", deadline="cleanup_seconds", retries=3, while_live=False)
def delete_weights(run: StageRun, ended: Attempt) -> State[None] | None:
    """Give up the weights, and delete them from store and cache if nobody else needs them."""
    run.summary = release_weights(run.registry, ended, _with_store_keys, run.deadline)
    return None if run.summary == "deleted the weights" else skipped(run.summary)


def _with_store_keys(attempt: Attempt) -> ClusterSettings:
    """Prefect is asked only if it holds them."""
    snapshot = attempt.snapshot
    has_keys = any(location[0] == "store" for location in snapshot.secrets)
    return with_secrets(snapshot) if has_keys else snapshot.settings
