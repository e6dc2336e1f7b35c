"""The stages that every deploy goes through, whichever flow began it.

Preflight -+-> VLLMUploader -> VLLMUploaderAMD -+-> StressChecker -> OfflineFamilyFriendly-
           +-> VLLMTemplater -> VLLMDeployer ---+                    TriggerPipeline ..> subflow
"""

from contextlib import suppress
from functools import partial

from prefect import flow
from prefect.runtime import flow_run

from corral.basics.errors import CorralError
from corral.checks.reports import StressReport
from corral.registry.attempt import Attempt
from corral.registry.registry import Registry
from flows.cleanup import clean_up_after
from flows.family_friendly import family_friendly
from tasks.gpu_budget import claim_gpus
from tasks.preflight import preflight
from tasks.runtime.events import lifecycle_of
from tasks.runtime.policies import follow_saved
from tasks.runtime.run import Run, open_run
from tasks.start_service import start_service
from tasks.stress_check import check_under_load
from tasks.template import render_service
from tasks.trigger_evaluation import trigger_evaluation
from tasks.upload import upload_amd_weights, upload_weights


def _deploy(run: Run) -> StressReport:
    plan = preflight(run)
    weights = upload_amd_weights(run, upload_weights(run, plan))
    launch = claim_gpus(run, render_service(run, plan))
    endpoint = start_service(run, launch, weights)
    passed = check_under_load(run, weights, endpoint)
    lifecycle_of(run.registry).mark_deployed(run.owner)
    return passed


def run_pipeline(registry: Registry, attempt: Attempt) -> str:
    """Take a pending attempt to `deployed`, then have it evaluated. Returns the submission's id."""
    owner = attempt.owner
    registry.claim(owner, flow_run.id)
    with open_run(owner.submission_id, owner.attempt) as run:
        follow_saved(registry, [attempt.cluster.settings.name])
        with registry.working_on(owner, run.deadline) as held:
            registry.require_live(owner)
            is_repeat = run.attempt.status != "pending"  # This run was delivered twice.
            passed = None if is_repeat else _deploy(run.until(held))
        with suppress(CorralError):  # The stage table shows it, and the deploy stands.
            trigger_evaluation(run, passed, family_friendly)
    return owner.submission_id


deploying_flow = partial(
    flow, on_failure=[clean_up_after], on_crashed=[clean_up_after], on_cancellation=[clean_up_after]
)
"""Declares a flow that calls `run_pipeline`."""
