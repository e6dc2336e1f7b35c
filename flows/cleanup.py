"""VLLMDeleter -> VLLMModelDeleter."""

from contextlib import suppress

from prefect import flow

from blocks.hub_tokens import forget_hub_token
from blocks.server import require_answer
from corral.basics.errors import CorralError
from corral.spec.ids import SubmissionId
from tasks.delete_service import delete_service
from tasks.delete_weights import delete_weights
from tasks.runtime.logs import log
from tasks.runtime.run import Run, lifecycle_of, open_run


@flow(name="cleanup", flow_run_name="cleanup {submission_id}")
def cleanup(submission_id: SubmissionId, attempt: str = "") -> None:
    """Free what a submission's status has given up. Safe to repeat; spares a live model.

    Args:
        submission_id: The submission, as `corral list` shows it.
        attempt: One attempt's id. Leave it empty for the latest.
    """
    with open_run(submission_id, attempt) as run:
        clean(run)


def clean(run: Run) -> None:
    attempt = run.read_attempt()
    if attempt.is_live:
        log.info("%s is %s, so there is nothing to clean.", run.owner.submission_id, attempt.status)
        return
    # A deploy that is still running notices its end and lets go; then nothing new appears.
    seconds = attempt.policy.deadlines.cleanup_seconds
    waiting = run.deadline.within(seconds, "Stop that run, and clean up again.")
    with run.registry.working_on(run.owner, waiting) as held:
        run = run.until(held)
        attempt = run.read_attempt()  # As the deploy has left it.
        if attempt.has_hub_token:
            with suppress(CorralError):  # Without Prefect, `reconcile` does it later.
                require_answer()
                forget_hub_token(run.registry, attempt)
        stopped = delete_service(run, attempt)
        freed = delete_weights(run, stopped)
        lifecycle_of(run.registry).confirm_cleanup(freed)
