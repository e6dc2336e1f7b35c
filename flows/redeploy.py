"""inactive -> pending -> deployed."""

from prefect.runtime import flow_run

from corral.spec.ids import SubmissionId
from flows import actions
from flows.hooks import deploying_flow
from flows.pipeline import run_pipeline
from tasks.runtime.run import open_flow


@deploying_flow(name="redeploy", flow_run_name="redeploy {submission_id}")
def redeploy(submission_id: SubmissionId, actor: str = "operator") -> str:
    """Serve an inactive model again, from the weights that it kept.

    Args:
        submission_id: An inactive submission.
        actor: Who is asking, for the record.
    """
    with open_flow() as registry:
        begun = registry.attempt_of_run(flow_run.id)  # Set if this run came twice.
        owner = begun.owner if begun else actions.redeploy(registry, submission_id, actor)
    return run_pipeline(submission_id, owner.attempt)
