"""The hooks that clean up when a deploy's run fails, crashes or is cancelled."""

from functools import partial
from typing import Any

from prefect import Flow, flow
from prefect.client.schemas.objects import FlowRun, State

from corral.basics.errors import CorralError, Failure
from corral.recovery.drift import MAX_DEPLOY_TRIES
from flows import actions
from tasks.runtime.artifacts import publish_report
from tasks.runtime.run import lifecycle_of, open_flow
from tasks.runtime.runs import tries_of


def _clean_up_after(flow: Flow[..., Any], run: FlowRun, state: State[Any]) -> None:
    """Fail the run's attempt, and clean up. It may be called in another process."""
    with open_flow() as registry:
        attempt = registry.attempt_of_run(str(run.id))
        # A run that failed has let go of its attempt, so whoever holds that now is another.
        if attempt is None or (state.is_failed() and registry.worker(attempt.owner) == "alive"):
            return
        # A process that died with its lease was killed outright, as for want of memory.
        was_killed = state.is_crashed() and registry.worker(attempt.owner) == "dead"
        may_repeat = was_killed and run.deployment_id and tries_of(run) < MAX_DEPLOY_TRIES
        if may_repeat and actions.requeue(registry, attempt.owner, str(run.id), tries_of(run)):
            return
        is_cancelled = state.is_cancelling() or state.is_cancelled()
        cause = _CANCELLED if is_cancelled else _ended_early(state)
        if lifecycle_of(registry).fail(attempt.owner, cause, is_cancelled=is_cancelled):
            publish_report(registry, attempt.owner, str(run.id))
        if registry.record(attempt.owner.submission_id).cleanup_pending:
            actions.clean_up(registry, attempt.owner, queue=run.deployment_id is not None)


def _ended_early(state: State[Any]) -> Failure:
    """For a run that ended with no stage to blame."""
    cause = (state.message or state.name or "").strip().rstrip(".")
    return Failure.of(CorralError(f"The run ended early: {cause}.", "Submit it again."))


_CANCELLED = Failure.of(CorralError("The run was cancelled.", "Submit it again when it is wanted."))
_HOOKS = [_clean_up_after]
deploying_flow = partial(flow, on_failure=_HOOKS, on_crashed=_HOOKS, on_cancellation=_HOOKS)
"""Declares a flow that calls `open_run` with `claim`."""
