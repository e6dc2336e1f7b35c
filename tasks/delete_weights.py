"""VLLMModelDeleter."""

from prefect.client.schemas.objects import State

from corral.clock import Deadline
from corral.submissions.attempt import Attempt
from corral.submissions.status import FINAL
from corral.weights.stored import StoredSet
from tasks.stage import StageRun, skipped, stage


@stage("VLLMModelDeleter", deadline="cleanup_seconds", retries=3, while_live=False)
def delete_weights(run: StageRun, attempt: Attempt) -> State[None] | None:
    """Give up the weights, and delete them from store and cache if nobody else needs them."""
    if attempt.plan is None:
        return skipped("no weights were staged")
    if not (attempt.is_current and attempt.status in FINAL):
        return skipped("the weights are kept for a redeploy")
    stored = StoredSet(run.settings.store, run.owner.installation, attempt.plan.weights.digest)
    references = run.registry.references

    def delete(deadline: Deadline) -> None:
        run.summary = f"deleted {stored.delete(deadline)} files"
        stored.clear_cache()

    references.drop(stored.uri, run.owner.submission_id)
    if references.delete_if_unused(stored.uri, delete, run.deadline):
        return None
    return skipped("another submission uses the same weights")
