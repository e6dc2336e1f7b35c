"""VLLMModelDeleter."""

from blocks.saved import with_secrets
from corral.registry.attempt import Attempt
from corral.registry.release import release_weights
from corral.spec.settings.cluster import ClusterSettings
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage


@stage("VLLMModelDeleter", deadline="cleanup_seconds", retries=3, while_live=False)
def delete_weights(run: Run, stopped: Attempt) -> Done[Attempt]:
    """Give up the weights, and delete them from store and cache if nobody else needs them."""
    outcome = release_weights(run.registry, stopped, _with_store_keys, run.deadline)
    return Done(stopped, outcome, is_skipped=outcome != "deleted the weights")


def _with_store_keys(attempt: Attempt) -> ClusterSettings:
    """Prefect is asked only if it holds them."""
    snapshot = attempt.snapshot
    has_keys = any(location[0] == "store" for location in snapshot.secrets)
    return with_secrets(snapshot) if has_keys else snapshot.settings
