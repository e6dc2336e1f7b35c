"""VLLMDeleter -> VLLMModelDeleter."""

from prefect import flow

from tasks.delete_service import delete_service
from tasks.delete_weights import delete_weights
from tasks.runtime.logs import log
from tasks.runtime.run import Run, lifecycle_of, open_run


@flow(name="cleanup")
def cleanup(submission_id: str, attempt: str = "") -> None:
    """Free what a submission's status has given up. Safe to repeat; spares a live model.

    Args:
        submission_id: The submission, as `corral list` shows it.
        attempt: One attempt's token. Leave it empty for the latest.
    """
    with open_run(submission_id, attempt) as run:
        clean(run)


def clean(run: Run) -> None:
    if run.attempt.is_live:
        log.info(
            "%s is %s, so there is nothing to clean.", run.owner.submission_id, run.attempt.status
        )
        return
    # A deploy that is still running notices its end and lets go; then nothing new appears.
    seconds = run.attempt.governing.settings.policy.deadlines.cleanup_seconds
    waiting = run.deadline.within(seconds, "Stop that run, and clean up again.")
    with run.registry.working_on(run.owner, waiting) as held:
        run = run.until(held)
        stopped = delete_service(run, run.attempt)
        freed = delete_weights(run, stopped)
        lifecycle_of(run.registry).confirm_cleanup(freed)
