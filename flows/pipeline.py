"""The stages that every deploy goes through, whichever flow began it."""

from contextlib import suppress
from functools import partial

from prefect import flow
from prefect.runtime import flow_run

from corral.basics.errors import CorralError
from corral.registry.attempt import Attempt
from corral.registry.registry import Registry
from flows.cleanup import clean_up_after
from flows.family_friendly import family_friendly
from tasks.deploy import start_service
from tasks.gpu_budget import claim_gpus
from tasks.preflight import preflight
from tasks.runtime.policies import follow_saved
from tasks.runtime.stage import StageRun, open_run
from tasks.stress_check import check_under_load
from tasks.template import render_service
from tasks.trigger import trigger_family_friendly
from tasks.upload import upload_amd_weights, upload_weights


def _stages(run: StageRun) -> None:
    preflight(run)
    upload_weights(run)
    upload_amd_weights(run)
    specification = render_service(run)
    claim_gpus(run)
    start_service(run, specification)
    check_under_load(run)


def run_pipeline(attempt: Attempt) -> str:
    """Take a pending attempt to `deployed`, then have it evaluated. Returns the submission's id."""
    owner = attempt.owner
    Registry().claim(owner, flow_run.id)
    with open_run(owner.submission_id, owner.attempt) as run:
        follow_saved(run.registry, [run.snapshot.settings.name])
        with run.registry.working_on(owner, run.deadline) as held:
            run.registry.require_live(owner)
            if run.attempt.status == "pending":  # Otherwise this run was delivered twice.
                _stages(run.until(held))
                run.lifecycle.mark_deployed(owner)
        with suppress(CorralError):  # The stage table shows it, and the deploy stands.
            name = owner.submission_id
            trigger_family_friendly(run, lambda: family_friendly(name, return_state=True))
    return owner.submission_id


deploying_flow = partial(
    flow, on_failure=[clean_up_after], on_crashed=[clean_up_after], on_cancellation=[clean_up_after]
)
"""Declares a flow that calls `run_pipeline`."""
