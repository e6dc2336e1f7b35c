"""VLLMModelDeleter."""

from prefect.client.schemas.objects import State

from blocks.saved import with_secrets
from corral.submissions.attempt import Attempt
from corral.submissions.release import release_weights
from tasks.stage import StageRun, skipped, stage


@stage("VLLMModelDeleter", deadline="cleanup_seconds", retries=3, while_live=False)
def delete_weights(run: StageRun, ended: Attempt) -> State[None] | None:
    """Give up the weights, and delete them from store and cache if nobody else needs them."""
    run.summary = release_weights(
        run.registry, ended, lambda each: with_secrets(each.snapshot), run.deadline
    )
    return None if run.summary == "deleted the weights" else skipped(run.summary)
