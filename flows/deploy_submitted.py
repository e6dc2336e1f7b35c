"""The deploy flow for a submission that the command line, the API or `watch` has registered."""

from corral.spec.ids import SubmissionId
from flows.hooks import deploying_flow
from flows.pipeline import run_pipeline


@deploying_flow(name="deploy", flow_run_name="deploy {submission_id}")
def deploy_submitted(submission_id: SubmissionId, attempt: str = "") -> str:
    """Deploy a submission that is already pending. To submit a model, use deploy/deploy.

    Args:
        submission_id: The pending submission.
        attempt: Its attempt's id. Leave it empty for the latest.
    """
    return run_pipeline(submission_id, attempt)
