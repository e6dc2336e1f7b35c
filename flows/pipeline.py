"""The stages that every deploy goes through, whichever flow began it.

Preflight -+-> VLLMUploader -> VLLMUploaderAMD -+-> StressChecker -> evaluation
           +-> VLLMTemplater -> VLLMDeployer ---+

Unless the server starts early, the Deployer waits for the uploaders. A variant whose server is
running skips all four.
"""

from contextlib import suppress

from corral.basics.errors import CorralError
from corral.checks.reports import StressReport
from corral.engines.engine import Endpoint
from flows.endings import taking_up
from flows.family_friendly import family_friendly
from tasks.gpu_budget import claim_gpus, claim_gpus_early
from tasks.preflight import preflight
from tasks.runtime.run import Run, lifecycle_of, open_run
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
        with taking_up(run) as held:
            is_repeat = run.attempt.status != "pending"  # This run was delivered twice.
            passed = None if is_repeat else _deploy(held)
        with suppress(CorralError):  # The stage table shows it, and the deploy stands.
            trigger_evaluation(run, passed, family_friendly)
    return submission_id
