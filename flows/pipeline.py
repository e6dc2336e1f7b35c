"""The stages that every deploy goes through, whichever flow began it."""

from contextlib import suppress

from corral.basics.errors import CorralError
from corral.checks.reports import StressReport
from flows.family_friendly import family_friendly
from tasks.gpu_budget import claim_gpus
from tasks.preflight import preflight
from tasks.runtime.run import Run, lifecycle_of, open_run
from tasks.start_service import server_lock, start_service
from tasks.stress_check import check_under_load
from tasks.template import render_service
from tasks.trigger_evaluation import trigger_evaluation
from tasks.upload import upload_amd_weights, upload_weights


def _deploy(run: Run) -> StressReport:
    plan = preflight(run)
    with server_lock(run) as locked:
        weights = upload_amd_weights(locked, upload_weights(locked, plan))
        server = claim_gpus(locked, render_service(locked, plan))
        endpoint = start_service(locked, server, after=weights)
    return check_under_load(run, weights, endpoint)


def run_pipeline(submission_id: str, attempt_id: str) -> str:
    """Take a pending attempt to `deployed`, then have it evaluated. Returns the submission's id."""
    with open_run(submission_id, attempt_id, claim=True) as run:
        passed = None
        if run.read_attempt().status == "pending":  # Or else this run was delivered twice.
            passed = _deploy(run)
            lifecycle_of(run.registry).mark_deployed(run.owner)
        run.claim.close()  # A low score ends the attempt, and its cleanup needs the claim.
        with suppress(CorralError):  # The stage table shows it, and the deploy stands.
            trigger_evaluation(run, passed, family_friendly)
    return submission_id
