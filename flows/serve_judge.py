"""Preflight -> VLLMUploader -> VLLMUploaderAMD -> VLLMTemplater -> VLLMDeployer, for a guard."""

from flows.hooks import deploying_flow
from tasks.gpu_budget import claim_gpus
from tasks.preflight import preflight
from tasks.runtime.run import lifecycle_of, open_run
from tasks.start_service import server_lock, start_service
from tasks.template import render_service
from tasks.upload import upload_amd_weights, upload_weights


@deploying_flow(name="serve-judge", flow_run_name="serve-judge {submission_id}")
def serve_judge(submission_id: str, attempt: str) -> None:
    """Serve a guard model. Its gate is the judge's check, which each evaluation makes."""
    with open_run(submission_id, attempt, claim=True) as run:
        plan = preflight(run)
        with server_lock(run) as locked:
            weights = upload_amd_weights(locked, upload_weights(locked, plan))
            server = claim_gpus(locked, render_service(locked, plan))
            start_service(locked, server, after=weights)
        lifecycle_of(run.registry).mark_deployed(run.owner, "its server answers")
