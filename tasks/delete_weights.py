"""VLLMModelDeleter."""

from blocks.saved import with_secrets
from corral.registry.attempt import Attempt
from corral.registry.release import DELETED, release_weights
from tasks.runtime.run import Run
from tasks.runtime.stage import Done, stage


@stage("VLLMModelDeleter", deadline="cleanup_seconds", retries=3, while_live=False)
def delete_weights(run: Run, stopped: Attempt) -> Done[Attempt]:
    """Give up the weights, and delete them from store and cache if nobody else needs them."""
    outcome = release_weights(run.registry, stopped, with_secrets, run.deadline)
    return Done(stopped, outcome, "Completed" if outcome == DELETED else "Skipped")
