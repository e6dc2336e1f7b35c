"""What follows when a deploy's run fails, crashes or is cancelled, and when it is run again."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from prefect import Flow, flow
from prefect.client.schemas.objects import FlowRun, State
from prefect.runtime import flow_run

from corral.basics.errors import CorralError, Failure, SupersededError
from corral.basics.remedies import Remedy
from flows import actions
from tasks.runtime.artifacts import publish_report
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import Run, lifecycle_of, open_flow


@contextmanager
def taking_up(run: Run) -> Iterator[Run]:
    """Be the one run that deploys this attempt."""
    run.registry.claim(run.owner, flow_run.id)
    follow_saved(run.registry, [run.attempt.cluster.settings.name])
    with run.registry.working_on(run.owner, run.deadline) as held:
        _refuse_a_retry(run)
        run.registry.require_live(run.owner)
        yield run.until(held)


def _refuse_a_retry(run: Run) -> None:
    """The UI's Retry replaces the run's message, so this one repeats the cause."""
    name, attempt = run.owner.submission_id, run.attempt
    if attempt.is_current and not attempt.is_live and (cause := run.registry.record(name).error):
        again = "redeploy" if attempt.status == "inactive" else "resubmit"
        remedy = f"Retry repeats no deploy that has ended: run `{again}` for {name}."
        remedy = Remedy(cause.to_error().remedy, " ", remedy) if cause.remedy else remedy
        stage = f"{cause.stage} failed: " if cause.stage else ""
        raise SupersededError(stage + cause.message, remedy, cause.details)


def _clean_up_after(flow: Flow[..., Any], run: FlowRun, state: State[Any]) -> None:
    """May run in another process."""
    with open_flow() as registry:
        attempt = registry.attempt_of_run(str(run.id))
        # A run that failed has let go of its attempt, so whoever holds that now is another.
        if attempt is None or (state.is_failed() and registry.worker(attempt.owner) == "alive"):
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
"""Declares a flow that is `taking_up` an attempt."""
