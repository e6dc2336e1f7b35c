"""VLLMDeleter -> VLLMModelDeleter."""

import logging
from functools import partial
from typing import Any

from prefect import Flow, flow
from prefect.client.schemas.objects import FlowRun, State

from blocks.server import prefect_errors, require_answer
from corral.basics.errors import CorralError, Failure, PermanentError
from corral.basics.home import is_nearly_full
from corral.registry.registry import Registry
from corral.spec.plan import Owner
from tasks.delete_service import delete_service
from tasks.delete_weights import delete_weights
from tasks.runtime.artifacts import publish_report
from tasks.runtime.events import lifecycle_of
from tasks.runtime.launch import is_on_worker, launch
from tasks.runtime.logs import relaying_logs
from tasks.runtime.run import Run, open_run

log = logging.getLogger("corral.flows")


@flow(name="cleanup")
def cleanup(submission_id: str, attempt: str = "") -> None:
    """Free what a submission's status has given up. Safe to repeat; spares a live model.

    Args:
        submission_id: The submission, as `corral list` shows it.
        attempt: One attempt's token. Leave it empty for the latest.
    """
    with open_run(submission_id, attempt) as run:
        _clean(run)


def _clean(run: Run) -> None:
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


def start_cleanup(owner: Owner, *, on_worker: bool | None = None) -> Failure | None:
    """Have a worker clean up, or else do it here, and without Prefect if that cannot take a run.

    After a failure, `cleanup_pending` stays set.
    """
    lifecycle = lifecycle_of(Registry())
    attempt = lifecycle.registry.attempt(owner.submission_id, owner.attempt)
    parameters = {"submission_id": owner.submission_id, "attempt": owner.attempt}
    try:
        if is_nearly_full():
            raise PermanentError("The disk is nearly full.")
        require_answer()
        if is_on_worker() if on_worker is None else on_worker:
            # Not linked: the server cancels the children of a cancelled run.
            launch("cleanup/cleanup", attempt, parameters, once=False)
            return None
        with prefect_errors():
            error = cleanup(**parameters, return_state=True).result(raise_on_failure=False)
        return Failure.of(error) if error else None
    except CorralError as error:
        log.warning("%s Cleaning up without a Prefect run.", error.message)
    try:
        with relaying_logs(partial(lifecycle.registry.journal.write, owner.submission_id)):
            _clean(Run(lifecycle.registry, attempt.owner))
    except CorralError as error:
        return Failure.of(error)
    return None


def clean_up_after(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    """The hook for a deploy that failed, crashed or was cancelled. May run in another process."""
    lifecycle = lifecycle_of(Registry())
    attempt = lifecycle.registry.attempt_of_run(str(flow_run.id))
    if attempt is None:
        return
    if state.is_failed() and lifecycle.registry.worker(attempt.owner) == "alive":
        return  # A run that failed has let go, so the attempt is now another's.
    if lifecycle.fail(attempt.owner, _cause(state)):
        publish_report(lifecycle.registry, attempt.owner, str(flow_run.id))
    if lifecycle.registry.record(attempt.owner.submission_id).cleanup_pending:
        start_cleanup(attempt.owner, on_worker=flow_run.deployment_id is not None)


def _cause(state: State[Any]) -> Failure:
    """For a run that ended with no stage to blame."""
    if state.is_cancelling() or state.is_cancelled():
        error = CorralError("The run was cancelled.", "Submit it again when it is wanted.")
    else:
        cause = (state.message or state.name or "").strip().rstrip(".")
        error = CorralError(f"The run ended early: {cause}.", "Submit it again.")
    return Failure.of(error)
