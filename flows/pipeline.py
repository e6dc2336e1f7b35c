"""The stages that every deploy goes through, whichever flow began it.

Preflight -+-> VLLMUploader -> VLLMUploaderAMD -+-> StressChecker -> evaluation
           +-> VLLMTemplater -> VLLMDeployer ---+

Unless the server starts early, the Deployer waits for the uploaders. A variant whose server is
running skips all four.
"""

from contextlib import suppress
from functools import partial
from typing import Any

from prefect import Flow, flow
from prefect.client.schemas.objects import FlowRun, State
from prefect.runtime import flow_run

from corral.basics.errors import CorralError, Failure
from corral.checks.reports import StressReport
from corral.engines.engine import Endpoint
from flows import actions
from flows.family_friendly import family_friendly
from tasks.gpu_budget import claim_gpus, claim_gpus_early
from tasks.preflight import preflight
from tasks.runtime.artifacts import publish_report
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import Run, lifecycle_of, open_flow, open_run
from tasks.runtime.side_by_side import side_by_side
from tasks.shared_server import taking_turn
from tasks.start_service import start_service
from tasks.stress_check import check_under_load
from tasks.template import render_service
from tasks.trigger_evaluation import trigger_evaluation
from tasks.upload import Weights, upload_amd_weights, upload_weights


def _deploy(run: Run) -> StressReport:
    plan = preflight(run)

    def upload(run: Run) -> Weights:
        return upload_amd_weights(run, upload_weights(run, plan))

    def serve_early(run: Run) -> Endpoint:
        return start_service(run, render_service(run, plan, early=True))

    with taking_turn(run) as turn:
        if claim_gpus_early(turn, plan):
            weights, endpoint = side_by_side(turn, upload, serve_early)
        else:
            weights = upload(turn)
            endpoint = start_service(turn, claim_gpus(turn, render_service(turn, plan)), weights)
    passed = check_under_load(run, weights, endpoint)
    lifecycle_of(run.registry).mark_deployed(run.owner)
    return passed


def run_pipeline(submission_id: str, token: str) -> str:
    """Take a pending attempt to `deployed`, then have it evaluated. Returns the submission's id."""
    with open_run(submission_id, token) as run:
        run.registry.claim(run.owner, flow_run.id)
        follow_saved(run.registry, [run.attempt.cluster.settings.name])
        with run.registry.working_on(run.owner, run.deadline) as held:
            run.registry.require_live(run.owner)
            is_repeat = run.attempt.status != "pending"  # This run was delivered twice.
            passed = None if is_repeat else _deploy(run.until(held))
        with suppress(CorralError):  # The stage table shows it, and the deploy stands.
            trigger_evaluation(run, passed, family_friendly)
    return submission_id


def _clean_up_after(flow: Flow[..., Any], run: FlowRun, state: State[Any]) -> None:
    """The hook for a deploy that failed, crashed or was cancelled. May run in another process."""
    with open_flow() as registry:
        attempt = registry.attempt_of_run(str(run.id))
        # A run that failed has let go of its attempt, so whoever holds that now is another.
        if attempt is None or (state.is_failed() and registry.worker(attempt.owner) == "alive"):
            return
        if lifecycle_of(registry).fail(attempt.owner, _cause(state)):
            publish_report(registry, attempt.owner, str(run.id))
        if registry.record(attempt.owner.submission_id).cleanup_pending:
            actions.clean_up(registry, attempt.owner, queue=run.deployment_id is not None)


def _cause(state: State[Any]) -> Failure:
    """For a run that ended with no stage to blame."""
    if state.is_cancelling() or state.is_cancelled():
        return Failure.of(
            CorralError("The run was cancelled.", "Submit it again when it is wanted.")
        )
    cause = (state.message or state.name or "").strip().rstrip(".")
    return Failure.of(CorralError(f"The run ended early: {cause}.", "Submit it again."))


_HOOKS = [_clean_up_after]
deploying_flow = partial(flow, on_failure=_HOOKS, on_crashed=_HOOKS, on_cancellation=_HOOKS)
"""Declares a flow that calls `run_pipeline`."""
